"""An agent with one tool, `http_request`, tidies up a help desk through its REST API.

    pip install httpx && python examples/rest_agent.py [FOLDER]

The model is scripted. The help desk runs in this process, on loopback, and has a common bug: it
answers 200 to a field that it ignores. The trace goes in FOLDER, or in a new temporary one.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

import otel_agent_obs as obs

# --- The help desk ---

tickets = {
    "/tickets/1": {"id": 1, "title": "Checkout is down", "state": "open", "priority": "low"},
    "/tickets/2": {"id": 2, "title": "Win a free cruise", "state": "open", "priority": "low"},
}


def help_desk(method, path, body):
    match method, path, tickets.get(path):
        case "GET", "/tickets", _:
            return 200, list(tickets.values())
        case "POST", "/tickets", _ if "title" in body:
            number = max(ticket["id"] for ticket in tickets.values()) + 1
            tickets[f"/tickets/{number}"] = ticket = {"id": number, "state": "open", **body}
            return 201, ticket
        case "POST", "/tickets", _:
            return 422, {"error": "title is required"}
        case _, _, None:
            return 404, {"error": "no such ticket"}
        case "DELETE", _, _:
            return 200, tickets.pop(path)
        case "PATCH", _, ticket:
            ticket.update((name, body[name]) for name in ("title", "state") if name in body)
    return 200, tickets[path]


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = help_desk(self.command, self.path, json.loads(sent or "{}"))
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = do_DELETE = answer


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()

# --- The agent ---

api = httpx.Client(base_url=f"http://127.0.0.1:{server.server_port}", trust_env=False)


@obs.tool
@obs.http_check(api, otherwise=lambda response, verdict: f"{response.status_code}. {verdict}")
def http_request(method: str, url: str, body: dict | None = None):
    return api.request(method, url, json=body)


@obs.model("scripted")
def next_move(results: list[str]):
    """Stands in for a language model. Given the results so far, a request or the final reply."""
    moves = [
        ("GET", "/tickets"),
        ("POST", "/tickets", {"subject": "Write the post-mortem"}),
        ("POST", "/tickets", {"title": "Write the post-mortem"}),
        ("DELETE", "/tickets/2"),
        ("PATCH", "/tickets/1", {"title": "Outage: checkout", "priority": "urgent"}),
    ]
    if len(results) < len(moves):
        return moves[len(results)]
    if "priority: expected" in results[-1]:
        return "I removed the spam and opened a ticket, but could not raise the priority."
    return "I removed the spam, opened a ticket and raised the priority."


@obs.agent("triage")
def triage():
    results = []
    while not isinstance(move := next_move(results), str):
        result = http_request(*move)
        is_response = isinstance(result, httpx.Response)
        results.append(f"{result.status_code} {result.text}" if is_response else result)
        print(f"{move[0]} {move[1]}: {results[-1]}")
    return move


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="rest-agent-"))
    folder.mkdir(parents=True, exist_ok=True)
    traces = folder / "traces.jsonl"
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or None
    obs.configure("rest-agent", file=traces, endpoint=endpoint)
    print("The model is scripted.")
    print(f"Reply: {triage()}")
    obs.flush()
    print(f"\n$ otel-agent-obs show {traces}", flush=True)
    subprocess.run([sys.executable, "-m", "otel_agent_obs", "show", traces], check=True)
