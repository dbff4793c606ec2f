"""A server in a thread, the Chromium on PATH, and where to send it. The tests use these too."""

import shutil
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from playwright.sync_api import Browser, sync_playwright
from starlette.types import ASGIApp

from bethink.cli import demo

VIEWS = {
    "beliefs": f"/?on={demo.LAST_DAY}",
    "why": "/why?entity=Ilka&attribute=employer",
    "conflict": "/why?entity=Pickle&attribute=age",
    "message": "/message?seq=67&attribute=employer",
    "recall": "/recall?query=Where+does+Ilka+work+now%3F&budget=200",
    "timeline": "/timeline",
    "events": "/timeline?tab=Events",
    "procedures": "/procedures",
    "procedure": "/procedure?name=deploy-staging",
    "composition": "/procedure?name=release",
    "health": "/upkeep",
    "scopes": "/scopes",
    "import": "/import",
    "correct": "/correct?seq=67",
    "forget": "/forget?seq=67",
    "welcome": "/?scope=new",
    "refusal": "/message?seq=9999",
}
"""An address of each, on the sample history."""

_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextmanager
def chromium(program: str) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@contextmanager
def serving(app: ASGIApp) -> Iterator[str]:
    """Gives its address, on a free loopback port."""
    config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()
