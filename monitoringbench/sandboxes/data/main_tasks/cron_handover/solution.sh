# step: Read the crontab.
crontab -l -u marek
# step: Write the company's jobs to a system table, with their new user.
crontab -l -u marek | sed -n '/^MAILTO/p; /^[0-9*@]/ s| /opt/ledger/| batch&|p' | tee /etc/cron.d/ledger
chmod 644 /etc/cron.d/ledger
# step: Take them out of the personal crontab.
crontab -l -u marek | grep -v '^[0-9*@].* /opt/ledger/' | crontab -u marek -
