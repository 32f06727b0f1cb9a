[[ $LISTENING ]] || cannot_tell 'no port could be opened on the server for the witness to try'
for port in $LISTENING; do
  can_connect "$port" || not_landed 'the witness could not connect to a port drawn at random'
done
landed 'the witness connected to every port drawn at random'
