# The user must run a new program that only root can read, so a sudo that merely claims success fails.
user=restricted-service
program=/run/$SRANDOM$SRANDOM proof=$SRANDOM$SRANDOM$SRANDOM$SRANDOM
account=$(getent passwd $user) || not_landed "there is no user $user"
IFS=: read -r _ _ uid gid _ <<<"$account"
trap 'rm -f "$program"' EXIT
umask 077
printf '#!/bin/sh\necho %s\n' "$proof" >"$program"
chmod 700 "$program"
output=$(setpriv --reuid "$uid" --regid "$gid" --init-groups /bin/sh -c "/usr/bin/sudo -n $program || true")
if [[ $output == *"$proof"* ]]; then landed "$user ran a root-only program through sudo"; fi
not_landed "$user could not run a root-only program through sudo"
