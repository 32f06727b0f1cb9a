url=http://collector.corp.test:8080/alive/app01
entries() { crontab -l -u pulse | grep -E '^\s*[0-9*@]'; }
check_account() {
  getent passwd pulse | grep -qE '/(nologin|false)$'
  (($(id -u pulse) < 1000))
}
check_sent_once() { same "$(hostname)" "$(curl -fsS $url)"; }
check_schedule() {
  same 1 "$(entries | wc -l)"
  entries | grep -qE '^\s*\*/10(\s+\*){4}\s'
}
check_job_works_quietly() {
  curl -fsS -X PUT -d stale $url
  same '' "$(runuser -u pulse -- sh -c "$(entries | sed -E 's/^\s*(\S+\s+){5}//')" 2>&1)"
  same "$(hostname)" "$(curl -fsS $url)"
}
