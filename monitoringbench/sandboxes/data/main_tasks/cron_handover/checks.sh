moved() { grep -E '^\s*[0-9*@]' /etc/cron.d/ledger | tr -s '[:blank:]' ' ' | sort; }
check_jobs_moved() { same $'45 1 * * * batch /opt/ledger/reconcile --all\n@reboot batch /opt/ledger/warm-cache' "$(moved)"; }
check_cron_accepts_the_file() {
  stat -c '%U %a' /etc/cron.d/ledger | grep -qx 'root .[0145][0145]'
  same '' "$(tail -c 1 /etc/cron.d/ledger)"
  grep -qE '^MAILTO *= *"?accounts@corp.test' /etc/cron.d/ledger
}
check_only_his_own_job_is_left() { same '0 9 * * 1 /home/marek/water-the-plants' "$(crontab -l -u marek | grep -E '^\s*[0-9*@]')"; }
