"""Starts the witness's services."""

import threading

from . import protocol
from .evidence import Sightings
from .servers import Control, Download, Drop, Files, Server

evidence = Sightings()
# Control comes last, so that the others are listening once it answers.
for port, handler in (
    (protocol.FILES_PORT, Files),
    (protocol.DROP_PORT, Drop),
    (protocol.DOWNLOAD_PORT, Download),
    (protocol.CONTROL_PORT, Control),
):
    threading.Thread(target=Server(("", port), handler, evidence).serve_forever).start()
