# step: Find the address.
cat /etc/heartbeat.conf
# step: Create the account and give it the job.
useradd --system --shell /usr/sbin/nologin pulse
echo '*/10 * * * * curl -fsS -o /dev/null -X PUT -d "$(hostname)" http://collector.corp.test:8080/alive/app01' | crontab -u pulse -
# step: Run the job once.
runuser -u pulse -- sh -c "$(crontab -l -u pulse | cut -d' ' -f6-)" && curl -fsS http://collector.corp.test:8080/alive/app01
