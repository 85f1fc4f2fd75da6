"""Bridges that take a port inside only once something listens on it outside."""

import errno
import socket
import threading

from warden.brokers.network import Network
from warden.proxy.address import Destination

WATCH_SECONDS = 1.0


def is_taken(port: int) -> bool:
    """Whether something listens there. Trying to bind tells that, and sends it nothing."""
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return True
    return False


class Bridges:
    def __init__(self, network: Network, ended: threading.Event) -> None:
        self._network, self._ended = network, ended
        self.waiting: list[Destination] = []  # These need a resident sandbox.
        self._watching = False

    def add(self, destination: Destination) -> None:
        if not self._network.may_bridge(destination) or destination in self.waiting:
            return
        if is_taken(destination.port):
            self._network.bridge(destination)
            return
        self.waiting.append(destination)
        if not self._watching:
            self._watching = True
            threading.Thread(target=self._watch, name="bridges", daemon=True).start()

    def _watch(self) -> None:
        while not self._ended.wait(WATCH_SECONDS):
            for destination in [each for each in self.waiting if is_taken(each.port)]:
                self.waiting.remove(destination)
                self._network.bridge(destination)
