"""A stand-in for a payout provider, on loopback. `payouts.py` uses it.

POST /payouts     {"invoice": …, "cents": …}, with an Idempotency-Key. Answers 202.
GET  /payouts/ID  that invoice's payouts, each with its status and the key that made it.
"""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Fate:
    """What becomes of a request."""

    lands_after: float | None = 0  # Seconds. With None, the payout is accepted and never made.
    loses_reply: bool = False


class PayoutService(ThreadingHTTPServer):
    def __init__(self, fate_of):
        """`fate_of(invoice)` is asked for each request."""
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fate_of = fate_of
        self.books = {}  # By invoice, and then by key.
        self.lock = threading.Lock()

    def accept(self, key, invoice, cents):
        with self.lock:
            fate = self.fate_of(invoice)
            lands_at = None if fate.lands_after is None else time.time() + fate.lands_after
            self.books.setdefault(invoice, {}).setdefault(key, (cents, lands_at))  # Once a key.
            return fate

    def payouts(self, invoice):
        with self.lock:
            return [
                {"key": key, "cents": cents, "status": status_of(lands_at)}
                for key, (cents, lands_at) in self.books.get(invoice, {}).items()
            ]

    def handle_error(self, request, client_address):
        """A caller that has gone away is no news."""


def status_of(lands_at):
    return "paid" if lands_at is not None and lands_at <= time.time() else "pending"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        fate = self.server.accept(self.headers["Idempotency-Key"], order["invoice"], order["cents"])
        if not fate.loses_reply:  # Otherwise the connection just closes.
            self.reply(202, {"status": "accepted"})

    def do_GET(self):
        self.reply(200, self.server.payouts(unquote(self.path.removeprefix("/payouts/"))))

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
