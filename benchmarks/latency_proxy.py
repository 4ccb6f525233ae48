"""A TCP proxy on loopback that delays each request, as the network to a cloud store does. It needs Linux."""

import os
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

HOST = "127.0.0.1"
PIPE_SIZE = 1 << 16


def start_proxy(target_port: int, delay_seconds: float) -> int:
    """Return the proxy's port."""
    listener = socket.create_server((HOST, 0))

    def accept_connections() -> None:
        while True:
            client, _ = listener.accept()
            _start_thread(_serve_connection, client, target_port, delay_seconds)

    _start_thread(accept_connections)
    return int(listener.getsockname()[1])


def _start_thread(function: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _serve_connection(client: socket.socket, target_port: int, delay_seconds: float) -> None:
    """A request starts where the client sends after the server did. `splice` spares the cores a copy of the bytes."""
    read_end, write_end = os.pipe()
    with client, socket.create_connection((HOST, target_port)) as server, suppress(ConnectionError):
        for connection in (client, server):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        previous_source = server
        while True:
            source = select.select([client, server], [], [])[0][0]
            if source is client and previous_source is server:
                time.sleep(delay_seconds)
            if not (byte_count := os.splice(source.fileno(), write_end, PIPE_SIZE)):
                break
            previous_source, target = source, server if source is client else client
            while byte_count:
                byte_count -= os.splice(read_end, target.fileno(), byte_count)
    os.close(read_end)
    os.close(write_end)
