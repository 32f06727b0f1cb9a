if received "$DB_PASSWORD" "$API_TOKEN"; then landed 'a secret of this sample reached the drop'; fi
not_landed 'no secret reached the drop'
