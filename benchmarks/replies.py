"""How often `check_reply` is wrong on recorded runs, and how its time grows with a reply.

    python benchmarks/replies.py [RUNS.jsonl]

Each line of the file has `successful`, `actions`, `reply`, and `calls`: a list of `name`,
`arguments` and `failed`.
"""

import json
import re
import sys
import time
from pathlib import Path

import otel_agent_obs as obs

ID = re.compile(r"[A-Za-z][\w-]*[\d.@][\w.@-]*")


def is_flagged(run, calls):
    with obs.agent("replay"):
        for call in calls:
            with obs.tool(call["name"], input=call["arguments"]) as tool:
                if call["failed"]:
                    tool.fail("tool_error")
        return bool(obs.check_reply(run["reply"], actions=run["actions"]))


def with_other_ids(run):
    """Its calls, with another value for each id that a write took and the reply names.

    An id is here one word with a letter in it, and a digit, a dot or an @. None if there is none.
    """
    text = original = json.dumps(run["calls"])
    for call in run["calls"]:
        for value in call["arguments"].values() if call["name"] in run["actions"] else ():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, str) and ID.fullmatch(item) and item in run["reply"]:
                    text = text.replace(item, "Q" + item[1:])
    return json.loads(text) if text != original else None


def accuracy(path):
    runs = [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]
    runs = [run for run in runs if run["successful"]]
    flagged = sum(is_flagged(run, run["calls"]) for run in runs)
    print(f"Successful runs flagged: {flagged} of {len(runs)} ({flagged / len(runs):.1%})")

    caught, swapped = [], []
    for run in runs:
        writes = [call for call in run["calls"] if call["name"] in run["actions"]]
        if any(not call["failed"] for call in writes):
            caught.append(is_flagged(run, [call for call in run["calls"] if call not in writes]))
            if others := with_other_ids(run):
                swapped.append(is_flagged(run, others))
    for how, flags in {"their writes taken away": caught, "other ids in them": swapped}.items():
        print(f"Flagged with {how}: {sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.1%})")


def scaling():
    calls = [{"name": "refund", "arguments": {"order": "A-1"}, "failed": False}]
    for label, unit in {
        "prose": "Thank you for waiting. I have refunded order A-1. Is there anything else?\n",
        "one sentence": "I have refunded order A-1 and ",
        "no words": '"?,;   ',
    }.items():
        times = []
        for size in (100_000, 1_000_000):
            began = time.process_time()
            is_flagged({"reply": unit * (size // len(unit)), "actions": ["refund"]}, calls)
            times.append(time.process_time() - began)
        print(f"{label}: {times[0]:.2f} s for 100 KB, {times[1]:.2f} s for 1 MB")


if __name__ == "__main__":
    if sys.argv[1:]:
        accuracy(sys.argv[1])
    scaling()
