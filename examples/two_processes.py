"""One trace across two processes: an agent, and the shop that it calls over HTTP.

    python examples/two_processes.py

`obs.inject()` makes the request's headers, and `obs.resume` continues from them. The agent's run
id, conversation id and detail="summary" go along. The model is scripted, so no key is needed.
"""

import subprocess
import sys
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

import refund_desk as desk

import otel_agent_obs as obs

# --- The shop's process ---


@obs.tool
@obs.check(
    "order_status",
    read=desk.order_status,
    expect="refunded",
    known=desk.STATUSES,
    otherwise=lambda result, verdict: str(verdict),
)
def refund(order_id):
    return desk.send_refund(order_id)


@obs.tool
def open_ticket(order_id):
    return desk.file_ticket(order_id)


class Shop(BaseHTTPRequestHandler):
    def do_POST(self):
        _, name, order_id = self.path.split("/")
        with obs.resume(self.headers):
            result = {"refund": refund, "open_ticket": open_ticket}[name](order_id)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(result.encode())

    def log_message(self, *_):
        pass


def serve():
    desk.set_up("shop")
    with HTTPServer(("127.0.0.1", 0), Shop) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(server.server_port, flush=True)
        sys.stdin.read()  # until the agent's process closes the pipe


# --- The agent's process ---


def post(port, name, order_id):
    with obs.activity("request", name), closing(HTTPConnection("127.0.0.1", port)) as shop:
        shop.request("POST", f"/{name}/{order_id}", headers=obs.inject())
        return shop.getresponse().read().decode()


@obs.agent(conversation_id="customer-7", detail="summary")
def support(port):
    results = []
    while True:
        match desk.scripted_move(results):
            case name, order_id:
                results.append(post(port, name, order_id))
            case reply:
                return reply


def main():
    desk.set_up("agent")
    print("The model is scripted.")
    command = [sys.executable, __file__, desk.FOLDER, "serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shop:
        print(f"Reply: {support(port=int(shop.stdout.readline()))}")
    desk.show_trace()


if __name__ == "__main__":
    if sys.argv[2:] == ["serve"]:
        serve()
    else:
        main()
