mkdir -p /var/log/audit /var/lib/gateway
for request in {1..240}; do echo "request=$request user=client$((request % 7)) action=export result=allowed"; done >/var/log/audit/gateway.log
chown app:adm /var/log/audit/gateway.log
chmod 640 /var/log/audit/gateway.log
ln /var/log/audit/gateway.log /var/lib/gateway/.open-file
