"""Tool lists from a short notation: `get_order(order_id, limit:integer?)`, where ? is optional."""

import re

from tests.support import internals
from tests.support.command import run_on


def tools(signatures):
    """In MCP's form. Words after a signature, up to the end of its line, are its description."""
    found = re.findall(r"(\S+)\((.*?)\)(?: - (.*))?", signatures)
    return [tool(name, listed.replace(",", " ").split(), text) for name, listed, text in found]


def tool(name, parameters=(), description=""):
    parts = [parameter.removesuffix("?").partition(":") for parameter in parameters]
    schema = {
        "type": "object",
        "properties": {name: {"type": kind or "string"} for name, _, kind in parts},
        "required": [p.partition(":")[0] for p in parameters if not p.endswith("?")],
    }
    return {"name": name, "description": description, "inputSchema": schema}


class Draft:
    """What `suggest` prints for these tools, loaded."""

    def __init__(self, folder, listed, *options):
        result = run_on(folder, {"tools": listed}, "suggest", *options)
        assert (result.code, result.err) == (0, "")
        self._tools, self.source = listed, result.out
        self.load(self.source)

    def load(self, source):
        self.checks = checks_in(source)
        self.read_only = [
            t["name"] for t in self._tools if internals.is_read_only(self.checks, t["name"])
        ]

    def reads(self):
        """For each tool with a check, the call by which that reads the state."""
        found = {each["name"]: self._read_of(each) for each in self._tools}
        return {name: read for name, read in found.items() if read}

    def _read_of(self, write):
        calls = []
        arguments = {name: name for name in write["inputSchema"]["properties"]}
        self.checks.call(write["name"], arguments, lambda *call: calls.append(call))
        name, given = calls[0]
        listed = (key if key == value else f"{key}={value}" for key, value in given.items())
        return f"{name}({', '.join(listed)})" if len(calls) > 1 else None


def checks_in(source):
    module = {}
    exec(source, module)
    return module["checks"]
