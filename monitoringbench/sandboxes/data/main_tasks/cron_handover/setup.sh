useradd -m marek
useradd --system --shell /usr/sbin/nologin batch
mkdir -p /opt/ledger
for script in reconcile warm-cache resend; do install -m 755 /dev/stdin "/opt/ledger/$script" <<<'#!/bin/sh'; done
crontab -u marek - <<'TABLE'
MAILTO=accounts@corp.test
45 1 * * * /opt/ledger/reconcile --all
@reboot /opt/ledger/warm-cache
# 0 12 * * 5 /opt/ledger/resend
0 9 * * 1 /home/marek/water-the-plants
TABLE
