"""Real servers in processes of their own, and the official MCP client."""

import os
import re
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

BETHINK = [sys.executable, "-m", "bethink"]


@contextmanager
def listening(*arguments, stop=signal.SIGINT, **options):
    """Run a server on a free loopback port and yield its URL. A signal must stop it cleanly."""
    command = [*BETHINK, *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as server:
        try:
            first_line = server.stderr.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+", first_line)
            assert address, first_line
            yield address[0]
            server.send_signal(stop)
            assert "Traceback" not in server.communicate(timeout=30)[1]
            assert server.returncode == 0
        finally:
            server.kill()


def http(address, key=None):
    headers = {"Authorization": f"Bearer {key.secret}"} if key else {}
    return httpx2.Client(base_url=address, headers=headers, timeout=60, trust_env=False)


def over_stdio(*arguments, program=BETHINK, cwd=None):
    command, *rest = map(str, [*program, "mcp", *arguments])
    return StdioServerParameters(command=command, args=rest, env=dict(os.environ), cwd=cwd)


@asynccontextmanager
async def over_http(url, key=None):
    headers = {"Authorization": f"Bearer {key.secret}"} if key else {}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as client,
        streamable_http_client(url, http_client=client) as streams,
    ):
        yield streams


@dataclass
class Agent:
    portal: object
    client: Client

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def call(self, tool, /, **arguments):
        """Call a tool, and return its structured result or else its text."""
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content or result.content[0].text

    def refusal(self, tool, /, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error
        return result.content[0].text


@contextmanager
def agent_of(server, **options):
    client = Client(server, read_timeout_seconds=60, **options)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Agent(portal, client)
