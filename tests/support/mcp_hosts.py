"""Bare MCP hosts, which see each line as it was sent, and the proxy's command and spans."""

import itertools
import json
import queue
import subprocess
import tempfile
import threading

import httpx

from tests.support.command import COMMAND, environment
from tests.support.mock_server import line

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}
NO_CHECKS = "checks = obs.ToolChecks({})"


def proxy(folder, *server, checks=NO_CHECKS):
    """`checks` is the source of a module, or the path of one."""
    if isinstance(source := checks, str):
        checks = folder / "my_checks.py"
        checks.write_text(f"import otel_agent_obs as obs\n{source}")
    traces = folder / "traces.jsonl"
    return [*COMMAND, "proxy", f"{checks}:checks", "--file", str(traces), *map(str, server)]


def spans(folder):
    lines = (folder / "traces.jsonl").read_bytes().splitlines()
    resources = [r for each in lines for r in json.loads(each)["resourceSpans"]]
    return [span for r in resources for scope in r["scopeSpans"] for span in scope["spans"]]


def findings(folder):
    names = [span["name"] for span in spans(folder)]
    return [name for name in names if not name.startswith("execute_tool")]


def text_in(answer):
    return "\n".join(block["text"] for block in answer["result"]["content"])


class _Host:
    def __init__(self):
        self.heard = []
        self._lines = queue.Queue()
        self._ids = itertools.count(1)

    def __enter__(self):
        return self

    def hear(self):
        self.heard.append(heard := self._lines.get(timeout=120))
        assert heard is not None, "The connection has closed."
        return heard

    def ask(self, method, **params):
        self.send(line(id=(id := next(self._ids)), method=method, params=params))
        while "method" in (answer := json.loads(self.hear())) or answer["id"] != id:
            pass
        return answer

    def call(self, name, **arguments):
        return self.ask("tools/call", name=name, arguments=arguments)

    def greet(self, **capabilities):
        self.ask("initialize", **HELLO | {"capabilities": capabilities})
        self.send(line(method="notifications/initialized"))
        return self


class Host(_Host):
    """It starts a stdio server, in a process group of its own."""

    def __init__(self, command):
        super().__init__()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self.process = subprocess.Popen(command, env=environment(), start_new_session=True, **pipes)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for heard in self.process.stdout:
            self._lines.put(heard.removesuffix(b"\n"))
        self._lines.put(None)

    def send(self, sent):
        self.process.stdin.write(sent + b"\n")
        self.process.stdin.flush()

    def __exit__(self, *_):
        """Hang up. `heard` then has every line, and `errors` the standard error."""
        with self.process, self._errors:
            self.process.stdin.close()
            self.process.wait(120)
            self._reader.join()
            self.heard += filter(None, self._lines.queue)
            self._errors.seek(0)
            self.errors = self._errors.read().decode()


class HttpHost(_Host):
    """It hears only what comes in answer to its own messages."""

    def __init__(self, url):
        super().__init__()
        accept = "application/json, text/event-stream"
        headers = {"accept": accept, "content-type": "application/json"}
        self._url, self._client = url, httpx.Client(headers=headers, timeout=120)

    def send(self, sent):
        response = self._client.post(self._url, content=sent)
        if session := response.headers.get("mcp-session-id"):
            self._client.headers["mcp-session-id"] = session
        messages = [response.content]
        if response.headers.get("content-type", "").startswith("text/event-stream"):
            rows = response.content.splitlines()
            messages = [row[5:].strip() for row in rows if row.startswith(b"data:")]
        for message in filter(None, messages):
            self._lines.put(message)

    def __exit__(self, *_):
        self._client.close()
        self.heard += self._lines.queue
