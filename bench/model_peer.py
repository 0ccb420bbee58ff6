"""A model server that answers at once, and an agent's calls to it. The same file runs in a sandbox.

`serve` prints its port. `ask URL` makes as many calls as each line of stdin says, and prints their
seconds. `loop URL` calls for ever.
"""

import http.client
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

REQUEST = b"x" * 16384
REPLY = b"y" * 2048


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(REPLY), REPLY))


def call(connection: http.client.HTTPConnection) -> float:
    began = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", REQUEST)
    if connection.getresponse().read() != REPLY:
        raise RuntimeError("the reply is not the model's")
    return time.perf_counter() - began


def main(role: str, url: str = "") -> None:
    if role == "serve":
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        print(server.server_port, flush=True)
        server.serve_forever()
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    while role == "loop":
        call(connection)
    for line in sys.stdin:
        time.sleep(0.002)  # Until whoever sent the line is waiting.
        print(*(call(connection) for _ in range(int(line))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
