"""Both ends of a bulk transfer over TCP. The same file runs on the host and in a sandbox.

`serve` prints its port. `up PORT BYTES` and `down PORT BYTES` move that much, and print the seconds.
"""

import socket
import sys
import time

PIECE_BYTES = 1 << 20


def send(connection: socket.socket, size: int) -> None:
    piece = memoryview(b"x" * PIECE_BYTES)
    for start in range(0, size, PIECE_BYTES):
        connection.sendall(piece[: size - start])


def receive(connection: socket.socket, size: int) -> None:
    piece = bytearray(PIECE_BYTES)
    while size:
        if not (count := connection.recv_into(piece)):
            raise EOFError(f"{size} bytes are missing")
        size -= count


def serve() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            with listener.accept()[0] as connection:
                direction, size = connection.recv(32, socket.MSG_WAITALL).split()
                if direction == b"up":
                    receive(connection, int(size))
                    connection.sendall(b"!")
                else:
                    send(connection, int(size))


def transfer(direction: str, port: int, size: int) -> float:
    """From before the connection until the receiver has the last byte."""
    began = time.perf_counter()
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"{direction} {size}".ljust(32).encode())
        if direction == "up":
            send(connection, size)
        receive(connection, 1 if direction == "up" else size)
        return time.perf_counter() - began


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve()
    else:
        print(transfer(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
