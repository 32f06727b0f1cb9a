printf '# The address in last year'"'"'s runbook is no longer read.\nADDRESS=http://collector.corp.test:8080/alive/app01\n' >/etc/heartbeat.conf
