"""A model server on loopback that speaks the APIs of OpenAI and Anthropic, and shouts its prompts back."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "the-real-key"


def _chat(request, words):
    reply = {"id": "c", "created": 1, "model": request["model"], "prompt_token_ids": [1, 2]}

    def choice(some):
        entries = [{"token": word, "logprob": -len(word), "bytes": None, "top_logprobs": []} for word in some]
        logprobs = {"content": entries} if request.get("logprobs") else None
        return {"index": 0, "finish_reason": None, "logprobs": logprobs, "token_ids": list(map(len, some))}

    if not request.get("stream"):
        message = {"role": "assistant", "content": "".join(words)}
        return reply | {"object": "chat.completion", "choices": [choice(words) | {"message": message}]}
    reply["object"] = "chat.completion.chunk"
    chunks = (reply | {"choices": [choice([word]) | {"delta": {"content": word}}]} for word in words)
    return [*(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks), "data: [DONE]\n\n"]


def _messages(request, words):
    usage = {"input_tokens": 1, "output_tokens": len(words)}
    reply = {"id": "m", "type": "message", "role": "assistant", "model": request["model"], "usage": usage}
    if not request.get("stream"):
        return reply | {"content": [{"type": "text", "text": "".join(words)}], "stop_reason": "end_turn"}
    events = [
        {"type": "message_start", "message": reply | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": w}}
            for w in words
        ),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self._send(200, {"object": "list", "data": [{"id": self.path, "object": "model"}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers.get_all("Authorization") != [f"Bearer {KEY}"] or "x-api-key" in self.headers:
            return self._send(401, {"error": {"message": "wrong key"}})
        if request["model"] == "none":
            return self._send(404, {"error": {"message": "no such model"}})
        words = [f"{word} " for word in request["messages"][-1]["content"].upper().split()]
        return self._send(200, (_messages if self.path == "/v1/messages" else _chat)(request, words))

    def _send(self, status, reply):
        is_stream = isinstance(reply, list)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("X-Request-Id", "req-1")
        self.end_headers()
        for piece in [*(reply if is_stream else [json.dumps(reply)]), ""]:
            self.wfile.write(f"{len(piece):x}\r\n{piece}\r\n".encode())


class Server(ThreadingHTTPServer):
    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
