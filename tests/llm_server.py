"""A server on loopback that speaks OpenAI's and Anthropic's APIs, and says what a test tells it."""

import json
import os
import selectors
import socket
import threading
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

KEY = "sk-dummy-0123456789"


@dataclass(frozen=True)
class Request:
    path: str
    headers: Mapping[str, str]
    """By their names in lower case."""
    body: Any

    @property
    def provider(self):
        return "anthropic" if self.path.endswith("/messages") else "openai"


@dataclass(frozen=True)
class Reply:
    """A body of bytes is sent as it is, and any other as JSON."""

    status: int
    body: Any
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Said:
    """A completion, in the format of whichever API was asked. `stop` is in that API's words."""

    text: str
    _: KW_ONLY
    stop: str | None = None
    input_tokens: int = 11
    output_tokens: int = 7

    def body(self, provider):
        if provider == "anthropic":
            return {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "text", "text": self.text}],
                "stop_reason": self.stop or "end_turn",
                "usage": {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens},
            }
        message = {"role": "assistant", "content": self.text, "refusal": None}
        return {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": self.stop or "stop"}],
            "usage": {"prompt_tokens": self.input_tokens, "completion_tokens": self.output_tokens},
        }


DROP = object()
"""Close the connection without a word."""
HANG = object()
"""Say nothing until the server stops."""


def error(status, message, headers=None, **fields):
    """An error in the shape that both APIs share."""
    return Reply(status, {"type": "error", "error": {"message": message, **fields}}, headers or {})


class LLMServer:
    """Gives its replies in turn, and then repeats the last. `requests` keeps what was asked.

    A reply is text, a dict to be said as JSON, a `Said`, a `Reply`, `DROP`, `HANG`, or a function
    from the `Request` to one of those.

        with LLMServer("Hello.") as server:
            server.stand_in(monkeypatch)
    """

    def __init__(self, *replies):
        self.requests = []
        self.asked = threading.Event()
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self.play(*replies)

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.socket.listen(64)
        self._http.reply_to = self._reply_to
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self._alarm, self._bell = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stopped.set()
        self._bell.close()
        self._thread.join()
        self._alarm.close()
        self._http.server_close()

    def play(self, *replies):
        """These take the place of any replies that are left."""
        with self._lock:
            self._replies = list(replies) or [error(500, "The test gave no reply.")]

    def stand_in(self, monkeypatch):
        """Send both SDKs here with a dummy key, whatever the environment held."""
        for name in list(os.environ):
            if name.startswith(("OPENAI_", "ANTHROPIC_")) or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("NO_PROXY", "*")  # a proxy may also be a setting of the system
        monkeypatch.setenv("OPENAI_BASE_URL", f"{self.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", self.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)

    def _serve(self):
        """`serve_forever` polls, which would make every test wait for it to stop."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._http, selectors.EVENT_READ)
            selector.register(self._alarm, selectors.EVENT_READ)
            while selector.select() and not self._stopped.is_set():
                self._http.handle_request()

    def _reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        self.asked.set()
        if callable(reply):
            reply = reply(request)
        if reply is HANG:
            self._stopped.wait()
            return DROP
        if isinstance(reply, str | dict):
            reply = Said(reply if isinstance(reply, str) else json.dumps(reply))
        return Reply(200, reply.body(request.provider)) if isinstance(reply, Said) else reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.reply_to(Request(self.path, headers, body))
        if reply is DROP:
            return
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        usual = {"content-type": "application/json", "content-length": str(len(content))}
        self.send_response(reply.status)
        for name, value in {**usual, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        """`requests` is the log."""
