"""An MCP server that misbehaves on request. It uses no MCP library, which would prevent that.

As a script it serves stdio. `over_http()` serves the same answers from a thread.
"""

import contextlib
import json
import os
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PLAN = {"type": "object", "properties": {"plan": {"type": "string"}}}


def line(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}).encode()


def text(words):
    return {"content": [{"type": "text", "text": words}]}


class Mock:
    def __init__(self):
        self.methods = []
        self.plan = "basic"
        self.polls = 0

    def answers(self, heard):
        try:
            message = json.loads(heard)
        except (RecursionError, ValueError):
            id = json.loads(re.search(rb'"id": ?([^,]+)', heard)[1])
            return [line(id=id, result=text(heard.decode("latin-1")))]
        if isinstance(message, list):
            return [b"[%s]" % b",".join(a for m in message for a in self.answers(line(**m)))]
        self.methods.append(message.get("method"))
        if self.methods[0] != "initialize":
            sys.exit("The first message must be initialize.")
        if not {"id", "method"} <= message.keys():
            return []
        params = message.get("params") or {}
        if lines := (params.get("arguments") or params).get("say"):
            id = json.dumps(message["id"])
            return [each.replace("$ID", id).encode("latin-1") for each in lines]
        return [line(id=message["id"], result=self.result(message["method"], params, heard))]

    def result(self, method, params, heard):
        match params.get("name", method):
            case "initialize":
                me = {"name": "mock", "version": "1"}
                return {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": me}
            case "tools/list" if "cursor" in params:
                return {"tools": [{"name": "set_plan", "inputSchema": PLAN}]}
            case "tools/list":
                return {"tools": [{"name": "get_plan", "inputSchema": PLAN}], "nextCursor": ""}
            case "get_plan":
                return text(json.dumps({"plan": self.plan}))
            case "set_plan":
                self.plan = params["arguments"]["plan"]
                return text("Done.")
            case "start_task":
                return {"resultType": "task", "taskId": "T", "pollIntervalMs": 1}
            case "tasks/get":
                self.polls += 1
                state = {"status": "completed", "result": text("Done.")}
                return {"taskId": "T", **(state if self.polls > 2 else {"status": "working"})}
            case "get_methods":
                return text(" ".join(self.methods))
            case "get_pid":
                return text(str(os.getpid()))
            case "hang":
                print(line(method="notifications/message").decode(), flush=True)
                time.sleep(120)
            case "die":
                os._exit(1)
        return text(heard.decode("latin-1"))


class Handler(BaseHTTPRequestHandler):
    """The path chooses how it answers: /json, /events or /resumed."""

    def do_POST(self):
        server, session = self.server, self.headers["mcp-session-id"]
        heard = self.rfile.read(int(self.headers["content-length"]))
        server.requests.append((heard, self.headers))
        if self.path in server.redirects:
            return self.reply(307, location=server.redirects[self.path])
        if session and session not in server.sessions:
            return self.reply(404)
        if server.replies:
            return self.reply(*server.replies.pop(0))
        if not session:
            server.sessions.add(session := os.urandom(8).hex())
        headers = {"mcp-session-id": session} if server.has_sessions else {}
        if not (answers := server.mock.answers(heard)):
            return self.reply(202)
        if self.path == "/json":
            return self.reply(200, answers[-1], **headers)
        events = b"".join(b"data: %s\n\n" % answer for answer in answers)
        if self.path == "/resumed":
            server.rest, events = events, b"id: first\nretry: 1\ndata:\n\n"
        return self.reply(200, events, "text/event-stream", **headers)

    def do_GET(self):
        if self.headers["last-event-id"] == "first":
            return self.reply(200, self.server.rest, "text/event-stream")
        return self.reply(405)

    def do_DELETE(self):
        self.server.sessions.discard(self.headers["mcp-session-id"])
        self.reply(200)

    def reply(self, status, body=b"", kind="application/json", **headers):
        self.send_response(status)
        for header in {"content-type": kind, "content-length": len(body), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def over_http():
    """The HTTP server. It keeps the `requests` that it got, and first gives any `replies`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.mock, server.sessions, server.redirects = Mock(), set(), {}
        server.requests, server.replies, server.has_sessions = [], [], True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


if __name__ == "__main__":
    mock = Mock()
    for heard in sys.stdin.buffer:
        for answer in mock.answers(heard.removesuffix(b"\n")):
            sys.stdout.buffer.write(answer + b"\n")
        sys.stdout.buffer.flush()
