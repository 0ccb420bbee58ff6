"""Runs inside a sandbox: HTTP and WebSockets on port 8000, and plain TCP on 8001."""

import base64
import hashlib
import json
import socket
import socketserver
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10


class Web(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with open("/tmp/requests", "a") as log:
            print(self.path, file=log)
        if self.headers["Upgrade"] == "websocket" and self.path.startswith("/ws"):
            self.talk()
        elif self.path == "/raw":
            self.wfile.write(body)
            self.close_connection = True
        elif self.path == "/mirror":
            self.answer(body)
        elif self.path == "/events":
            self.send_events()
        elif self.path == "/never":
            time.sleep(999)
        else:
            told = {"method": self.command, "path": self.path, "headers": self.headers.items()}
            self.answer(json.dumps(told | {"body": body.decode()}).encode())

    do_POST = do_PUT = do_GET

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def send_events(self):
        self.wfile.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        try:
            for n in range(99999):
                event = f"data: é{n}\r\n\r\n".encode()
                for part in (event[:7], event[7:-3], event[-3:]):
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
                    time.sleep(0.01)
        finally:
            Path("/tmp/hung-up").touch()

    def talk(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header(
            "Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        )
        if offered := self.headers["Sec-WebSocket-Protocol"]:
            self.send_header("Sec-WebSocket-Protocol", offered.split(",")[-1].strip())
        self.end_headers()
        self.close_connection = True
        self.send_frame(TEXT, f"{self.path} {self.headers['Host']} {self.headers['X-Name']}".encode())
        self.send_frame(PING, b"")
        while head := self.rfile.read(2):
            kind, size = head[0] & 15, head[1] & 127
            size = size if size < 126 else int.from_bytes(self.rfile.read(2 if size == 126 else 8), "big")
            mask = int.from_bytes((self.rfile.read(4) * (size // 4 + 1))[:size], "big")
            data = (int.from_bytes(self.rfile.read(size), "big") ^ mask).to_bytes(size, "big")
            if kind == PONG:
                Path("/tmp/pong").touch()
            elif data == b"crash":
                return
            elif data == b"reset":
                self.send_frame(TEXT, b"last words")
                time.sleep(0.3)  # For more to arrive, which stays unread.
                Plain.reset(self)
                return
            elif data == b"garbage":
                self.wfile.write(b"\xff" * 99)
            elif data == b"bye" or kind == CLOSE:
                self.send_frame(CLOSE, data if kind == CLOSE else struct.pack(">H", 4000))
                return
            else:
                self.send_frame(kind, data)

    def send_frame(self, kind, data):
        size = bytes([len(data)]) if len(data) < 126 else struct.pack(">BQ", 127, len(data))
        self.wfile.write(bytes([128 | kind]) + size + data)

    def log_message(self, *arguments):
        pass


class Plain(socketserver.StreamRequestHandler):
    """The first line says what to do."""

    def handle(self):
        getattr(self, self.rfile.readline().decode().strip() or "echo")()

    def echo(self):
        while data := self.rfile.read1(1 << 20):
            self.wfile.write(data)

    def digest(self):
        self.wfile.write(hashlib.md5(self.rfile.read()).hexdigest().encode())

    def listen(self):
        self.wfile.write(b"no more")
        self.connection.shutdown(socket.SHUT_WR)
        Path("/tmp/heard").write_text(str(len(self.rfile.read())))

    def watch(self):
        self.wfile.write(b"!")
        try:
            self.rfile.read()
            Path("/tmp/end").write_text("closed")
        except ConnectionResetError:
            Path("/tmp/end").write_text("reset")

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()


class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 1024


if __name__ == "__main__":
    for port, handler in ((8000, Web), (8001, Plain)):
        threading.Thread(target=Server(("127.0.0.1", port), handler).serve_forever).start()
    print("ready", flush=True)
    threading.Event().wait()
