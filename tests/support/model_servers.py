"""A scripted language model on loopback, in the wire formats of the APIs that `obs.model` reads.

with ModelServer(Turn(calls={"refund": {"order_id": "A1"}}), Turn("Done.")) as server:
    openai.OpenAI(base_url=server.url + "/v1", api_key="none")  # or give a subprocess `server.env`
"""

import json
import struct
import threading
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Every reply reports these counts, each API in its own way. Gemini has no cache writes.
FRESH, CACHE_READ, CACHE_WRITE, ANSWER, REASONING = 5, 100, 20, 18, 12
INPUT, OUTPUT = FRESH + CACHE_READ + CACHE_WRITE, ANSWER + REASONING
REPLY_ID = "reply-1"


@dataclass(frozen=True)
class Turn:
    """One reply: its text, and the arguments of each tool that it calls."""

    text: str = ""
    calls: dict = field(default_factory=dict)
    status: int = 200
    breaks_after: int | None = None  # events, whereupon the connection is lost
    canned: dict | list | None = None  # a reply or its events, to send in place of the above


class ModelServer:
    """Answers with each turn in order, and then repeats the last. Keeps the `requests`."""

    def __init__(self, *turns):
        self.turns = list(turns)
        self.requests = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.env = {"OPENAI_BASE_URL": self.url + "/v1", "OPENAI_API_KEY": "none"}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        script = self.server.script
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        script.requests.append(request)
        turn = script.turns.pop(0) if len(script.turns) > 1 else script.turns[0]
        if turn.status != 200:
            self._send(turn.status, "application/json", [json.dumps({"error": {"message": "no"}})])
            return
        api, model = self._api(request)
        reply, events = api(turn, model) if turn.canned is None else (turn.canned, turn.canned)
        if self.path.endswith("/converse-stream"):
            self._send(200, "application/vnd.amazon.eventstream", list(map(_frame, events)))
        elif api is ollama and request.get("stream"):
            self._send(200, "application/x-ndjson", [json.dumps(one) + "\n" for one in events])
        elif request.get("stream") or "alt=sse" in self.path:
            self._send(200, "text/event-stream", list(map(_event, events)), turn.breaks_after)
        else:
            self._send(200, "application/json", [json.dumps(reply)])

    def _api(self, request):
        before, _, last = self.path.partition("?")[0].rpartition("/")
        if "/models/" in self.path:
            return gemini, last.partition(":")[0]
        if last.startswith("converse"):
            return bedrock, before.rpartition("/")[2]
        apis = {
            "completions": openai_chat,
            "responses": openai_responses,
            "messages": anthropic,
            "interactions": gemini_interactions,
            "chat": ollama,
            "generate": ollama,
        }
        return apis[last], request["model"]

    def _send(self, status, content_type, pieces, limit=None):
        pieces = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(sum(map(len, pieces))))
        self.end_headers()
        self.wfile.write(b"".join(pieces[:limit]))

    def log_message(self, *_):
        pass


def _event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def _frame(event):
    """One message of Amazon's binary event stream."""
    [(name, data)] = event.items()
    headers = b"".join(
        struct.pack("B", len(key)) + key + struct.pack("!BH", 7, len(value)) + value
        for key, value in [(b":message-type", b"event"), (b":event-type", name.encode())]
    )
    payload = json.dumps(data).encode()
    prelude = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack("!I", zlib.crc32(message))


def _fragments(text):
    """Short enough that no secret, nor the name of its field, fits in one."""
    return [text[start : start + 3] for start in range(0, len(text), 3)]


# Each of these gives a turn's whole reply, and the events of the same reply as a stream.


def openai_chat(turn, model):
    head = {"id": REPLY_ID, "model": model, "created": 1}
    finish = "tool_calls" if turn.calls else "stop"
    usage = {
        "prompt_tokens": INPUT,
        "completion_tokens": OUTPUT,
        "total_tokens": INPUT + OUTPUT,
        "prompt_tokens_details": {"cached_tokens": CACHE_READ, "cache_write_tokens": CACHE_WRITE},
        "completion_tokens_details": {"reasoning_tokens": REASONING},
    }
    message = {"role": "assistant", "content": turn.text or None}
    deltas = [{"role": "assistant"}, *({"content": text} for text in _fragments(turn.text))]
    for index, (name, arguments) in enumerate(turn.calls.items()):
        call, text = {"id": f"call-{name}", "type": "function"}, json.dumps(arguments)
        whole = {**call, "function": {"name": name, "arguments": text}}
        message.setdefault("tool_calls", []).append(whole)
        steps = [{**call, "function": {"name": name, "arguments": ""}}]
        steps += [{"function": {"arguments": fragment}} for fragment in _fragments(text)]
        deltas += [{"tool_calls": [{"index": index, **step}]} for step in steps]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [{**chunk, "choices": [choice]} for choice in choices]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    reply = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
    return reply, [*events, {**chunk, "choices": [], "usage": usage}]


def openai_responses(turn, model):
    head = {"id": REPLY_ID, "object": "response", "model": model, "created_at": 1}
    events = [("created", {"response": {**head, "status": "in_progress", "output": []}})]
    output = []
    if turn.text:
        part = {"type": "output_text", "text": turn.text, "annotations": []}
        item = {"type": "message", "id": "item", "role": "assistant", "content": [part]}
        at = {"output_index": 0, "content_index": 0, "item_id": "item"}
        events.append(("output_item.added", {**at, "item": {**item, "content": []}}))
        events.append(("content_part.added", {**at, "part": {**part, "text": ""}}))
        events += [
            ("output_text.delta", {**at, "delta": text, "logprobs": []})
            for text in _fragments(turn.text)
        ]
        output.append(item)
    for name, arguments in turn.calls.items():
        at, text = {"output_index": len(output), "item_id": name}, json.dumps(arguments)
        item = {"type": "function_call", "id": name, "call_id": f"call-{name}", "name": name}
        events.append(("output_item.added", {**at, "item": {**item, "arguments": ""}}))
        events += [("function_call_arguments.delta", {**at, "delta": d}) for d in _fragments(text)]
        output.append({**item, "arguments": text})
    usage = {
        "input_tokens": INPUT,
        "output_tokens": OUTPUT,
        "total_tokens": INPUT + OUTPUT,
        "input_tokens_details": {"cached_tokens": CACHE_READ, "cache_write_tokens": CACHE_WRITE},
        "output_tokens_details": {"reasoning_tokens": REASONING},
    }
    reply = {**head, "status": "completed", "output": output, "usage": usage}
    events.append(("completed", {"response": reply}))
    return reply, [
        {"type": f"response.{name}", "sequence_number": number, **data}
        for number, (name, data) in enumerate(events)
    ]


def anthropic(turn, model):
    head = {"id": REPLY_ID, "type": "message", "role": "assistant", "model": model}
    stop = {"stop_reason": "tool_use" if turn.calls else "end_turn", "stop_sequence": None}
    before = {
        "input_tokens": FRESH,
        "cache_read_input_tokens": CACHE_READ,
        "cache_creation_input_tokens": CACHE_WRITE,
        "output_tokens": 1,
    }
    after = {"output_tokens": OUTPUT, "output_tokens_details": {"thinking_tokens": REASONING}}
    blocks = []  # each whole, at its start, and as deltas
    if turn.text:
        deltas = [{"type": "text_delta", "text": text} for text in _fragments(turn.text)]
        blocks.append(({"type": "text", "text": turn.text}, {"text": ""}, deltas))
    for name, arguments in turn.calls.items():
        block = {"type": "tool_use", "id": f"call-{name}", "name": name, "input": arguments}
        fragments = _fragments(json.dumps(arguments))
        deltas = [{"type": "input_json_delta", "partial_json": text} for text in fragments]
        blocks.append((block, {"input": {}}, deltas))
    start = {**head, "content": [], "stop_reason": None, "usage": before}
    events = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, (block, empty, deltas) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            *({"type": "content_block_delta", "index": index, "delta": d} for d in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    events += [{"type": "message_delta", "delta": stop, "usage": after}, {"type": "message_stop"}]
    reply = {**head, **stop, "content": [block for block, _, _ in blocks], "usage": before | after}
    return reply, events


def gemini(turn, model):
    before = {"promptTokenCount": INPUT, "cachedContentTokenCount": CACHE_READ}
    after = {**before, "candidatesTokenCount": ANSWER, "thoughtsTokenCount": REASONING}

    def reply(parts, usage, **ending):
        candidate = {"content": {"role": "model", "parts": parts}, **ending}
        head = {"responseId": REPLY_ID, "modelVersion": model}
        return {**head, "candidates": [candidate], "usageMetadata": usage}

    calls = [
        {"functionCall": {"id": f"call-{name}", "name": name, "args": arguments}}
        for name, arguments in turn.calls.items()
    ]
    steps = [*({"text": text} for text in _fragments(turn.text)), *calls]
    events = [reply([step], before) for step in steps]
    events.append(reply([{"text": ""}], after, finishReason="STOP"))
    whole = [{"text": turn.text}, *calls] if turn.text else calls
    return reply(whole, after, finishReason="STOP"), events


def gemini_interactions(turn, model):
    head = {"id": REPLY_ID, "object": "interaction", "model": model}
    usage = {
        "total_input_tokens": INPUT,
        "total_cached_tokens": CACHE_READ,
        "total_output_tokens": ANSWER,
        "total_thought_tokens": REASONING,
    }
    ending = {**head, "status": "requires_action" if turn.calls else "completed", "usage": usage}
    steps = []  # each whole, at its start, and as deltas
    if turn.text:
        deltas = [{"type": "text", "text": text} for text in _fragments(turn.text)]
        step = {"type": "model_output", "content": [{"type": "text", "text": turn.text}]}
        steps.append((step, {"content": []}, deltas))
    for name, arguments in turn.calls.items():
        step = {"type": "function_call", "id": f"call-{name}", "name": name, "arguments": arguments}
        fragments = _fragments(json.dumps(arguments))
        deltas = [{"type": "arguments_delta", "arguments": text} for text in fragments]
        steps.append((step, {"arguments": {}}, deltas))
    events = [("interaction.created", {"interaction": {**head, "status": "in_progress"}})]
    for index, (step, empty, deltas) in enumerate(steps):
        events.append(("step.start", {"index": index, "step": step | empty}))
        events += [("step.delta", {"index": index, "delta": delta}) for delta in deltas]
        events.append(("step.stop", {"index": index}))
    events.append(("interaction.completed", {"interaction": ending}))
    reply = {**ending, "steps": [step for step, _, _ in steps]}
    return reply, [{"event_type": name, **data} for name, data in events]


def bedrock(turn, model):
    stop = {"stopReason": "tool_use" if turn.calls else "end_turn"}
    usage = {
        "inputTokens": FRESH,
        "outputTokens": OUTPUT,
        "totalTokens": INPUT + OUTPUT,
        "cacheReadInputTokens": CACHE_READ,
        "cacheWriteInputTokens": CACHE_WRITE,
    }
    content, events = [], [{"messageStart": {"role": "assistant"}}]

    def add(block, deltas):
        at = {"contentBlockIndex": len(content)}
        events.extend({"contentBlockDelta": {**at, "delta": delta}} for delta in deltas)
        events.append({"contentBlockStop": at})
        content.append(block)

    if turn.text:
        add({"text": turn.text}, [{"text": text} for text in _fragments(turn.text)])
    for name, arguments in turn.calls.items():
        call = {"toolUseId": f"call-{name}", "name": name}
        start = {"contentBlockIndex": len(content), "start": {"toolUse": call}}
        events.append({"contentBlockStart": start})
        deltas = [{"toolUse": {"input": text}} for text in _fragments(json.dumps(arguments))]
        add({"toolUse": {**call, "input": arguments}}, deltas)
    events += [{"messageStop": stop}, {"metadata": {"usage": usage}}]
    message = {"role": "assistant", "content": content}
    return {"output": {"message": message}, **stop, "usage": usage}, events


def ollama(turn, model):
    def reply(text, calls=(), **ending):
        message = {"role": "assistant", "content": text, "tool_calls": list(calls)}
        head = {"model": model, "created_at": "2025-01-01T00:00:00Z", "done": bool(ending)}
        return {**head, "message": message, "response": text, **ending}

    calls = [{"function": {"name": name, "arguments": given}} for name, given in turn.calls.items()]
    ending = {"done_reason": "stop", "prompt_eval_count": INPUT, "eval_count": OUTPUT}
    events = [*map(reply, _fragments(turn.text)), *(reply("", [call]) for call in calls)]
    return reply(turn.text, calls, **ending), [*events, reply("", **ending)]
