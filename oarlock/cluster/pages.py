"""Serves xparl's monitor and log pages on one address. PARL's scripts bind all interfaces."""

import logging
import os
import socket
import threading
from pathlib import Path
from typing import Any

from oarlock.errors import InputError

LOG_LINES = 500


def serve_monitor(address: str, master: str) -> str:
    from parl.remote import monitor

    monitor.CLUSTER_MONITOR = monitor.ClusterMonitor(master)
    return _serve(monitor.app, address)


def serve_logs(address: str, folder: Path) -> str:
    from parl.remote import log_server

    log_server.app.config.from_mapping(LOG_DIR=str(folder), LINE_NUM=LOG_LINES)
    return _serve(log_server.app, address)


def _serve(app: Any, address: str) -> str:
    from werkzeug.serving import make_server

    host, _, port = address.partition(":")
    try:
        listener = socket.create_server((host, int(port)))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"Cannot serve pages at {address}: {reason}.") from None
    logging.getLogger("werkzeug").disabled = True
    with listener:
        server = make_server(host, int(port), app, threaded=True, fd=listener.fileno())
        server.socket.set_inheritable(False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"{host}:{listener.getsockname()[1]}"
