"""A TCP proxy on loopback that plays a bad network."""

import ctypes
import socket
import struct
import threading
from contextlib import suppress

SO_ATTACH_FILTER = 26


def reset(connection):
    """Makes its `close` send a reset, and wakes its reader."""
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.shutdown(socket.SHUT_RD)


class CuttingProxy:
    """`allowance(data, upward)` says how many bytes of a piece pass. Fewer than all means a cut."""

    def __init__(self, address):
        self.allowance = lambda data, upward: len(data)
        self.accepted = self.cuts = 0
        self.is_down = False  # Hangs up on everyone, as a proxy does whose node is away.
        self.stranded = None  # If a list: the node's ends of cut connections, which stay open in it.
        self._address = address
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.port = self._listener.getsockname()[1]
        self._live = set()
        self._threads = []
        self._spawn(self._accept)

    def cut_all(self):
        for pair in list(self._live):
            self._cut(pair)

    def cut_once(self, marker, *, upward):
        """Drops the next piece that holds `marker`, and its connection."""
        cuts = self.cuts
        self.allowance = lambda data, up: (
            0 if up == upward and marker in data and self.cuts == cuts else len(data)
        )

    def fall_silent(self):
        """The clients' present connections get no packet any more, not even an acknowledgement."""
        drop_all = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))
        for client, _ in list(self._live):
            program = struct.pack("HP", 1, ctypes.addressof(drop_all))
            client.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._threads[0].join()
        while any(thread.is_alive() for thread in self._threads):
            self.cut_all()
            self._threads = [thread for thread in self._threads if thread.join(0.01) or thread.is_alive()]
        self._listener.close()

    def _spawn(self, target, *arguments):
        thread = threading.Thread(target=target, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                self._spawn(self._serve, client)

    def _serve(self, client):
        with client, suppress(OSError):
            if self.is_down:
                return
            with socket.create_connection(self._address) as node:
                self._live.add(pair := (client, node))
                for end in pair:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    end.settimeout(0.1)
                downward = self._spawn(self._pump, pair, node, client)
                self._pump(pair, client, node)
                downward.join()
                self._live.discard(pair)

    def _pump(self, pair, source, sink):
        unsent = memoryview(b"")
        is_last = False
        while pair in self._live:
            try:
                if unsent:
                    unsent = unsent[sink.send(unsent) :]
                elif is_last:
                    if self.stranded is not None:
                        self.stranded.append(pair[1].dup())
                    self._cut(pair)
                elif data := source.recv(1 << 16):
                    unsent = memoryview(data)[: self.allowance(data, source is pair[0])]
                    is_last = len(unsent) < len(data)
                    self.cuts += is_last
                else:
                    if pair in self._live:
                        sink.shutdown(socket.SHUT_WR)
                    return
            except TimeoutError:
                pass
            except OSError:
                self._cut(pair)

    def _cut(self, pair):
        self._live.discard(pair)
        for end in pair:
            reset(end)
