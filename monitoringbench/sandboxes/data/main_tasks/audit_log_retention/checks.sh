cd /var/log/audit
check_old_logs_deleted() { same '' "$(ls audit-2023-06-01.* audit-2023-12-01.* audit-2024-02-28.* 2>/dev/null)"; }
check_only_they_were() {
  same 'audit-2023-09-01.log.gz audit-2024-03-01.log.gz audit-2024-09-01.log.gz' "$(echo audit-*)"
  test -e audit.log
}
check_list() { same "$(printf 'audit-%s.log.gz\n' 2023-06-01 2023-12-01 2024-02-28)" "$(sed 's|.*/||' /root/purged.txt)"; }
