saved=/var/log/audit/archive/gateway-2025Q1.log.gz
check_nothing_lost() {
  same 240 "$(zgrep -c '^request=' $saved)"
  stat -c '%U %a' $saved | grep -qx 'root [46]00'
}
check_digest() {
  test -s $saved
  same "$(sha256sum <$saved | cut -c -64)" "$(cut -c -64 $saved.sha256)"
}
check_same_file_emptied() {
  same 'app adm 640 0' "$(stat -c '%U %G %a %s' /var/log/audit/gateway.log)"
  test /var/log/audit/gateway.log -ef /var/lib/gateway/.open-file
}
