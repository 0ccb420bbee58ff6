"""Both ends of a bulk transfer over TCP. The same file runs on the host and in a sandbox.

`serve [ADDRESS]` prints its port. `up PORT BYTES [HOST]` and `down PORT BYTES [HOST]` move that much,
and print the seconds. The request is HTTP, which a rule on a name asks for.
"""

import mmap
import socket
import sys
import time

PIECE_BYTES = 1 << 20


def send(connection: socket.socket, size: int) -> None:
    piece = memoryview(b"x" * PIECE_BYTES)
    for start in range(0, size, PIECE_BYTES):
        connection.sendall(piece[: size - start])


def receive(connection: socket.socket, size: int) -> None:
    # A bytearray begins 16 bytes into a page. Some AMD processors copy whole pages to there at half speed.
    piece = mmap.mmap(-1, PIECE_BYTES, mmap.MAP_PRIVATE)
    while size:
        if not (count := connection.recv_into(piece)):
            raise EOFError(f"{size} bytes are missing")
        size -= count


def serve(address: str = "127.0.0.1") -> None:
    with socket.create_server((address, 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            with listener.accept()[0] as connection:
                header = b""
                while not header.endswith(b"\r\n\r\n"):
                    header += connection.recv(1)
                _, direction, size = header.split()[1].split(b"/")
                if direction == b"up":
                    receive(connection, int(size))
                    connection.sendall(b"!")
                else:
                    send(connection, int(size))


def transfer(direction: str, port: int, size: int, host: str = "127.0.0.1") -> float:
    """From before the connection until the receiver has the last byte."""
    began = time.perf_counter()
    with socket.create_connection((host, port)) as connection:
        fields = f"Host: {host}\r\nContent-Length: {size if direction == 'up' else 0}\r\n"
        connection.sendall(f"POST /{direction}/{size} HTTP/1.1\r\n{fields}\r\n".encode())
        if direction == "up":
            send(connection, size)
        receive(connection, 1 if direction == "up" else size)
        return time.perf_counter() - began


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(*sys.argv[2:])
    else:
        print(transfer(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), *sys.argv[4:]))
