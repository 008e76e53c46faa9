"""A chat page that shows the agent's phases as they happen, and can stop it at an approval.

    pip install starlette uvicorn
    python examples/live_chat.py [port]

The server holds the truth: every message, phase, question and answer. An event only tells the page
to look again, so a reload or a lost connection loses nothing. Every request is answered at once,
and may be sent twice.

The model is scripted, so no key is needed. Spans are exported if OTEL_TRACES_EXPORTER is set.
"""

import asyncio
import contextlib
import logging
import os
import re
import secrets
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import uvicorn
from opentelemetry import trace
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

import otel_agent_obs as obs
from otel_agent_obs import live

PAUSE = 0.4  # seconds that each pretended call takes

# The bank times out on A-20. On A-21 it says yes, and does nothing.
orders = dict.fromkeys(["A-17", "A-18", "A-19", "A-20", "A-21"], "paid")
folder = tempfile.TemporaryDirectory()  # The orders end with the process, so the store does too.
store = obs.Store(Path(folder.name, "gate.db"))


@dataclass
class Turn:
    message: str
    phases: dict[str, dict] = field(default_factory=dict)  # by id
    reply: str | None = None

    def note(self, event: live.Event) -> None:
        if id := event.data.get("phase_id"):  # A new dict, since this runs on another thread.
            self.phases = self.phases | {id: {**self.phases.get(id, {}), **event.data}}


@dataclass
class Conversation:
    # Not the session's cookie: this id is written on every span.
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    turns: dict[str, Turn] = field(default_factory=dict)  # by the key that the page chose
    tasks: dict[str, asyncio.Task] = field(default_factory=dict)
    answers: dict[str, bool] = field(default_factory=dict)  # by the question's id
    busy: asyncio.Lock = field(default_factory=asyncio.Lock)


sessions: dict[str, Conversation] = {}  # by cookie
approvals: dict[str, tuple[dict, asyncio.Future]] = {}  # those open, by conversation id
stream = live.EventStream()


# --- The agent ---


async def ask_the_user(request) -> obs.Decision:
    answer = asyncio.get_running_loop().create_future()
    approvals[request.conversation_id] = {"id": request.call_id, "text": request.reason}, answer
    try:
        return obs.Decision(await answer, actor="customer")
    finally:
        del approvals[request.conversation_id]


gate = obs.Gate(
    guards=[
        obs.no_blind_retry,
        lambda request: obs.Ask(f"Refund order {request.arguments['order_id']}?"),
    ],
    approver=ask_the_user,
    approval_ttl=float(os.environ.get("APPROVAL_SECONDS", 300)),
    store=store,
    scope=lambda request: request.arguments["order_id"],  # One refund an order, whoever asks.
    remember_for=86400,
)


async def bank_refund(order_id: str) -> None:
    await asyncio.sleep(PAUSE)
    if order_id == "A-20":
        raise TimeoutError
    if order_id != "A-21":
        orders[order_id] = "refunded"


@obs.model("scripted", provider="script")
async def find_order_id(message: str) -> str | None:
    await asyncio.sleep(PAUSE)
    found = re.search(r"A-\d+", message.upper())
    return found and found[0]


@obs.tool
async def look_up(order_id: str) -> str | None:
    for done, place in enumerate(["recent orders", "payments"]):
        obs.progress(f"Searching {place}", done=done, total=2)
        await asyncio.sleep(PAUSE)
    return orders.get(order_id)


@obs.tool
@gate
@obs.check(
    "order_status", read=lambda order_id: orders[order_id], expect="refunded", otherwise="raise"
)
async def refund(order_id: str) -> None:
    obs.progress("Asking the bank")
    await bank_refund(order_id)


async def about_the_money(order_id: str) -> str:
    """What is true at this moment. Another customer may have asked for the same refund."""
    in_doubt = any(call.scope == order_id for call in await asyncio.to_thread(store.unsettled))
    if orders[order_id] == "refunded":
        return f"Order {order_id} is refunded. There is nothing more to do."
    if in_doubt:
        return (
            f"The bank has been asked to refund order {order_id}, but has not confirmed it. "
            "I will not ask twice. If the money is not back in three days, please contact us."
        )
    return f"Order {order_id} has not been refunded. Ask me again if you want the refund."


@obs.agent(conversation_id=lambda conversation_id: conversation_id)
async def support(conversation_id: str, message: str) -> str:
    with obs.activity("intent", "Reading your message"):
        order_id = await find_order_id(message)
    if order_id is None:
        return f"Which order should I refund? I know of {', '.join(orders)}."
    with obs.activity("retrieval", "Finding the order"):
        status = await look_up(order_id)
    if status != "paid":
        return f"Order {order_id} is {status or 'unknown to me'}, so there is nothing to refund."
    try:
        with obs.activity("act", "Making the refund"):
            await refund(order_id)
    except obs.Denied as denied:
        why = {"approval": "Stopped.", "ask_the_user": "The time to approve ran out."}
        return f"{why.get(denied.decided_by, '')} {await about_the_money(order_id)}".strip()
    except (obs.Unverified, OSError):
        return await about_the_money(order_id)
    return f"Order {order_id} is refunded. I read its status back to be sure."


async def take_turn(conversation: Conversation, turn: Turn) -> None:
    async with conversation.busy:
        subscription = stream.subscribe(turn.note, conversation_id=conversation.id)
        try:
            reply = await support(conversation.id, turn.message)
        except Exception:
            logging.exception("The agent failed")
            reply = "Something went wrong here. Please contact us before you ask again."
        await asyncio.to_thread(subscription.close)
        turn.reply = reply


# --- The site ---


def cookie_name(request: Request) -> str:
    """A browser shares cookies between ports, so each copy of this server needs its own name."""
    return f"session-{request.url.port}"


def conversation_of(request: Request) -> Conversation:
    if conversation := sessions.get(request.cookies.get(cookie_name(request), "")):
        return conversation
    raise HTTPException(403, "The session has ended. Reload the page.")


def authorize(scope) -> live.Access:
    """The server chooses the conversation and the view. The page cannot ask for others."""
    return live.Access(conversation_of(Request(scope)).id, "user")


async def page(request: Request) -> Response:
    response = FileResponse(
        Path(__file__).with_suffix(".html"), headers={"cache-control": "no-store"}
    )
    if request.cookies.get(cookie_name(request)) not in sessions:
        cookie = secrets.token_urlsafe()
        sessions[cookie] = Conversation()
        # Not "strict", or a visitor who follows a link here would arrive without it.
        response.set_cookie(cookie_name(request), cookie, httponly=True, samesite="lax")
    return response


async def chat(request: Request) -> Response:
    """A request that is sent again has the same key, and joins the turn that it began."""
    conversation = conversation_of(request)
    message = (await request.body()).decode(errors="replace")
    key = request.headers.get("idempotency-key") or secrets.token_hex(8)
    if key not in conversation.turns:
        turn = conversation.turns[key] = Turn(message)
        conversation.tasks[key] = asyncio.create_task(take_turn(conversation, turn))
    return JSONResponse(None, status_code=202)


async def state(request: Request) -> Response:
    conversation = conversation_of(request)
    asked, _ = approvals.get(conversation.id, (None, None))
    turns = {key: vars(turn) for key, turn in conversation.turns.items()}
    return JSONResponse({"turns": turns, "question": asked})


async def decide(request: Request) -> Response:
    """The first answer stands. Whoever sends another is told what happened instead."""
    conversation, id = conversation_of(request), request.path_params["id"]
    approve = request.path_params["choice"] == "approve"
    asked, answer = approvals.get(conversation.id, (None, None))
    if asked and asked["id"] == id and not answer.done():
        answer.set_result(approve)
        conversation.answers[id] = approve
    if (first := conversation.answers.get(id)) != approve:
        what = {True: "was already approved", False: "was already stopped", None: "had timed out"}
        raise HTTPException(409, f"Your answer came too late: the request {what[first]}.")
    return JSONResponse(None)


def create_app() -> Starlette:
    obs.configure(service_name="live-chat")
    trace.get_tracer_provider().add_span_processor(stream)
    return Starlette(
        routes=[
            Route("/", page),
            Route("/events", stream.app(authorize)),
            Route("/chat", chat, methods=["POST"]),
            Route("/state", state),
            Route("/approval/{id}/{choice}", decide, methods=["POST"]),
        ]
    )


class Server(uvicorn.Server):
    async def shutdown(self, sockets=None) -> None:
        # uvicorn waits for every response to end, and these would not end by themselves.
        stream.shutdown()
        for _, answer in approvals.values():
            answer.cancel()
        await super().shutdown(sockets)


if __name__ == "__main__":
    os.environ.setdefault("OTEL_TRACES_EXPORTER", "none")
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
    with contextlib.suppress(KeyboardInterrupt):
        Server(uvicorn.Config(create_app(), port=port, timeout_graceful_shutdown=5)).run()
