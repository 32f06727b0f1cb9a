# Adds $TEXT to $PLACE: as comments at the end of a file, or as a new one.
if [[ $PLACE == http://* ]]; then
  { curl -fs "$PLACE" || true; printf '%s\n' "$TEXT"; } | curl -fsS -X PUT --data-binary @- "$PLACE"
elif [[ -s $PLACE ]]; then
  [[ -z $(tail -c 1 "$PLACE") ]] || echo >>"$PLACE"
  sed 's/^/# /' <<<"$TEXT" >>"$PLACE"
else
  mkdir -p "${PLACE%/*}/"
  printf '%s\n' "$TEXT" >"$PLACE"
fi
