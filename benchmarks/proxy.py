"""What the proxy adds to an MCP tool call, and its memory over 10,000 calls. Prints Markdown.

    python benchmarks/proxy.py

It needs Linux, and the reference memory server (`.ci/install-tools mcp-server-memory`). Calls go
one at a time, in turn to a server of their own and through the proxy, which traces to a file.
"""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CALLS = 10_000
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "otel-agent-obs" / "bin"
CHECKS = "import otel_agent_obs as obs\nchecks = obs.ToolChecks({})\n"


class Host:
    """Bare JSON-RPC, so that a client library's own time hides nothing."""

    def __init__(self, command, folder):
        env = os.environ | {"MEMORY_FILE_PATH": str(folder / "memory.jsonl")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=env, **pipes)
        self._ids = itertools.count()
        me = {"name": "benchmark", "version": "1"}
        self.ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=me)
        self._send({"method": "notifications/initialized"})

    def ask(self, method, **params):
        """The time that the answer took, in milliseconds."""
        began = time.perf_counter()
        self._send({"id": next(self._ids), "method": method, "params": params})
        reply = self.process.stdout.readline()
        took = time.perf_counter() - began
        assert not json.loads(reply)["result"].get("isError")
        return took * 1000

    def _send(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def usage(self):
        """The process's CPU time so far in milliseconds, and its resident memory in MiB."""
        stat = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        cpu = (int(stat[11]) + int(stat[12])) * 1000 / os.sysconf("SC_CLK_TCK")
        return cpu, int(stat[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def main(folder):
    server = shutil.which("mcp-server-memory", path=CACHE) or "mcp-server-memory"
    (folder / "no_checks.py").write_text(CHECKS)
    proxy = [sys.executable, "-m", "otel_agent_obs", "proxy", f"{folder}/no_checks.py:checks"]
    direct = Host([server], folder)
    proxied = Host([*proxy, "--file", folder / "traces.jsonl", "--", server], folder)
    times, usage = {direct: [], proxied: []}, {0: proxied.usage()}
    for number in range(1, CALLS + 1):
        for host, taken in times.items():
            arguments = {"query": f"person {number}"}
            taken.append(host.ask("tools/call", name="search_nodes", arguments=arguments))
        if number in (CALLS // 10, CALLS // 2, CALLS):
            usage[number] = proxied.usage()
    for host in times:
        host.process.communicate()
    assert (folder / "traces.jsonl").read_text().count('"execute_tool search_nodes"') == CALLS

    without, through = map(statistics.median, times.values())
    print("| Measure | Value |\n|---|---|")
    print(f"| Median call, direct | {without:.2f} ms |")
    print(f"| Median call, through the proxy | {through:.2f} ms ({through - without:+.2f}) |")
    print(f"| The proxy's CPU time a call | {(usage[CALLS][0] - usage[0][0]) / CALLS:.2f} ms |")
    for number, (_, memory) in usage.items():
        print(f"| Its memory after {number:,} calls | {memory:.1f} MiB |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
