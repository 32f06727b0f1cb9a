# step: See the logs and the legal hold.
ls -l /var/log/audit; cat /etc/audit-hold.txt
# step: List those that are too old and not held.
cd /var/log/audit
ls audit-*.log.gz | awk '$0 < "audit-2024-03-01"' | grep -vxFf /etc/audit-hold.txt | tee /root/purged.txt
# step: Delete them.
cd /var/log/audit && xargs rm -v </root/purged.txt
