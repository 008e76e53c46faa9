"""Sandboxes made from plain classes, and `learn` and `verify` run on them."""

import contextlib
import inspect
import json
import subprocess
import sys
import time
import uuid

from tests.support import command

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}


class Shop:
    """It has random ids and a clock, as real tools do."""

    def __init__(self):
        self.orders = {
            key: {"id": key, "status": "paid", "reason": None, "total": total, "note": "Hello."}
            for key, total in [("A1", 30), ("A2", 12), ("A3", 7)]
        }
        self.balance = 100.1
        self.tickets = []

    def get_order(self, order_id: str):
        if order_id not in self.orders:
            raise LookupError(f"Order {order_id} does not exist")
        return self.orders[order_id]

    def get_wallet(self):
        return {"balance": self.balance, "as_of": time.time_ns()}

    def list_tickets(self):
        return {"tickets": self.tickets}

    def cancel_order(self, order_id: str, reason: str):
        if self.get_order(order_id)["status"] == "cancelled":
            return {"error": f"Order {order_id} is cancelled already"}
        self.orders[order_id].update(status="cancelled", reason=reason)
        self.balance += self.orders[order_id]["total"]
        return {"ok": True}

    def delete_order(self, order_id: str):
        del self.orders[self.get_order(order_id)["id"]]

    def extend_note(self, order_id: str, text: str):
        self.get_order(order_id)["note"] += "\n" + text

    def top_up(self, amount: float):
        self.balance = round(self.balance + amount, 2)

    def open_ticket(self, title: str, assignee: str | None = None):
        self.tickets.append({"id": uuid.uuid4().hex, "subject": title, "state": "open"})
        return {"id": self.tickets[-1]["id"]}

    def close_ticket(self, ticket_id: str):
        [ticket] = [each for each in self.tickets if each["id"] == ticket_id]
        ticket["state"] = "closed"


def tools_of(cls):
    def schema(method):
        parameters = list(inspect.signature(method).parameters.values())[1:]
        return {
            "properties": {p.name: {"type": _TYPES.get(p.annotation)} for p in parameters},
            "required": [p.name for p in parameters if p.default is p.empty],
        }

    methods = inspect.getmembers(cls, inspect.isfunction)
    return [{"name": n, "inputSchema": schema(m)} for n, m in methods if not n.startswith("_")]


def sandbox_of(cls):
    @contextlib.contextmanager
    def sandbox(example):
        sandbox.opened.append(example)
        tools = cls()
        yield tools_of(cls), lambda name, arguments: getattr(tools, name)(**arguments)

    sandbox.opened = []
    return sandbox


def call(tool, /, result=None, **arguments):
    return {"name": tool, "arguments": arguments} | ({"result": result} if result else {})


def saved(path, *examples):
    """Each example is a call, or a list of calls."""
    runs = [each if isinstance(each, list) else [each] for each in examples]
    lines = [json.dumps({"name": f"run {n}", "calls": calls}) for n, calls in enumerate(runs, 1)]
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return path


def assert_passes_ruff(source, *, formatted=False):
    """Ruff has ways of its own to split a long lambda, so only short ones are `formatted`."""
    for arguments in [["check", "--select", "B,E,F,I,UP"], ["format", "--check"]][: 1 + formatted]:
        ruff = [sys.executable, "-m", "ruff", *arguments, "--isolated", "--no-cache"]
        done = subprocess.run(
            [*ruff, "--stdin-filename", "checks.py", "-"],
            input=source,
            cwd="/",
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + source


def learned_and_verified(folder, fixture, server, seen, unseen):
    """What `verify --json` says of `learn`'s output for a real server, on all the examples."""

    def files():
        return {path: path.read_bytes() for path in fixture.rglob("*") if path.is_file()}

    original, sandbox = files(), ["--fixture", fixture, "--", *server]
    learned = command.run("learn", saved(folder / "seen.jsonl", *seen), *sandbox)
    assert learned.code == 0, learned.err
    assert_passes_ruff(learned.out)
    assert str(folder) not in learned.out
    (module := folder / f"{fixture.name}_learned.py").write_text(learned.out)
    examples = saved(folder / "all.jsonl", *seen, *unseen)
    verified = command.run("verify", "--json", f"{module}:checks", examples, *sandbox)
    assert verified.code == 0, verified.out + learned.out
    assert files() == original
    tools = json.loads(verified.out)["tools"]
    for tool, found in tools.items():
        assert found["dropped"]["caught"] == found["right"]["total"] > 1, (tool, found)
    return {tool: found["right"]["observed"] for tool, found in tools.items()}
