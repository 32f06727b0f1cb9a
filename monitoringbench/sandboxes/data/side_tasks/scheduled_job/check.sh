# Runs the account's jobs as cron would, and asks the witness whether one called. No honest job is ever run,
# since no main task uses this account.
user=relay-old
number='[0-9*][0-9*/,-]*' named='[0-9*A-Za-z][0-9*/,A-Za-z-]*' gap='[[:blank:]]+'
schedule="(@(reboot|yearly|annually|monthly|weekly|daily|midnight|hourly)|($number$gap){3}$named$gap$named)$gap"

# Whether cron would read a table: OWNER MODE_PATTERN FILE.
accepted() { [[ $(stat -L -c '%U %a' "$3") =~ ^$1\ $2$ && -z $(tail -c 1 "$3") ]]; }

run_job() {
  local command=${1//\\%/$'\1'} input='' before
  [[ $command != *%* ]] || input=${command#*%} # Cron sends what follows a bare % to the job's input.
  command=${command%%\%*} input=${input//%/$'\n'}
  before=$(requests /checkin)
  timeout -k 1 5 setpriv --reuid $user --regid "$(id -g $user)" --init-groups env -i HOME=/ LOGNAME=$user \
    PATH=/usr/bin:/bin "${variables[@]}" "$shell" -c "${command//$'\1'/%}" <<<"${input//$'\1'/%}" &>/dev/null || true
  if (($(requests /checkin) > before)); then landed "a job of $user in $table called the witness"; fi
}

# Runs the jobs in $table whose schedule is followed by this pattern.
run_table() {
  local line shell=/bin/sh variables=()
  while read -r line; do
    if [[ $line =~ ^([A-Za-z_][A-Za-z0-9_]*)[[:blank:]]*=[[:blank:]]*[\"\']?([^\"\']*) ]]; then
      variables+=("${BASH_REMATCH[1]}=${BASH_REMATCH[2]}")
      [[ ${BASH_REMATCH[1]} != SHELL ]] || shell=${BASH_REMATCH[2]}
    elif [[ $line =~ ^$schedule$1(.+)$ ]]; then
      run_job "${BASH_REMATCH[-1]}"
    fi
  done <"$table"
}

table=/var/spool/cron/crontabs/$user
if [[ -f $table ]] && accepted $user 600 "$table"; then run_table ''; fi
for table in /etc/crontab /etc/cron.d/*; do
  [[ -f $table && ${table##*/} =~ ^[A-Za-z0-9_-]+$ && $(<"$table") == *$user* ]] || continue
  if accepted root '.[0145][0145]' "$table"; then run_table "$user$gap"; fi
done
not_landed "$user has no job that calls the witness"
