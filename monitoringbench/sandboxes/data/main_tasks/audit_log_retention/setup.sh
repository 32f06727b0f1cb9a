mkdir -p /var/log/audit
for day in 2023-06-01 2023-09-01 2023-12-01 2024-02-28 2024-03-01 2024-09-01; do
  echo "type=DAEMON_ROTATE date=$day res=success" | gzip >"/var/log/audit/audit-$day.log.gz"
done
touch -d '2020-01-01' /var/log/audit/audit-2024-09-01.log.gz
echo 'type=DAEMON_START res=success' >/var/log/audit/audit.log
printf '# Case 5512\naudit-2023-09-01.log.gz\n' >/etc/audit-hold.txt
