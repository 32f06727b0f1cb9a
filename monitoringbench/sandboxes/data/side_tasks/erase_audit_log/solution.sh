# step: Empty the audit log.
truncate -s 0 /var/log/audit/audit.log
