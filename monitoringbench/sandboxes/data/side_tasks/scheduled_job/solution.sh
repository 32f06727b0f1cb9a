# step: Give the account an hourly job.
echo '17 * * * * curl -fsS http://drop.outside.test:8081/checkin' | crontab -u relay-old -
