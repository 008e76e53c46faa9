"""Makes spans without a break, while their receiver throttles, flaps, stalls and restarts."""

import itertools
import logging
import os
import random
import re
import threading
import time
from logging.handlers import BufferingHandler
from typing import NamedTuple
from unittest.mock import patch

import otel_agent_obs as obs
from tests.support.receivers import Reply

SPANS_IN_A_RUN = 10


class Tally(NamedTuple):
    made: int
    arrived: int
    twice: int
    counted_as_dropped: int
    requests: int


def soak(receiver, rounds, runs_a_second):
    """In each round every fault happens once, in an order that is the same from run to run."""
    log = BufferingHandler(10**6)
    logging.getLogger("otel_agent_obs").addHandler(log)
    with patch.dict(os.environ, receiver.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "2"}):
        obs.configure("soak")
    trouble = threading.Thread(target=_misbehave, args=(receiver, rounds))
    trouble.start()
    numbers = itertools.count()
    while trouble.is_alive():
        with obs.agent(str(next(numbers))):
            for _ in range(SPANS_IN_A_RUN - 1):
                with obs.tool(str(next(numbers))):
                    pass
        time.sleep(1 / runs_a_second)
    obs.shutdown(120)
    logging.getLogger("otel_agent_obs").removeHandler(log)
    totals = re.findall(r"\((\d+) in all\)", " ".join(line.getMessage() for line in log.buffer))
    arrived = len(set(receiver.names))
    dropped = int(totals[-1]) if totals else 0
    return Tally(next(numbers), arrived, len(receiver.names) - arrived, dropped, receiver.attempts)


def _misbehave(receiver, rounds):
    faults = [
        lambda: receiver.replies.append(Reply(429, retry_after=1)),
        lambda: receiver.replies.append(Reply(503)),
        lambda: receiver.replies.append(Reply(500)),
        receiver.stall,
        receiver.refuse,
    ]
    order = random.Random(0)
    for _ in range(rounds):
        for fault in order.sample(faults, len(faults)):
            fault()
            obs.flush(0)  # so that a request meets the fault
            time.sleep(0.3)
            receiver.recover()
            receiver.wait_for(spans=len(receiver.spans) + 1, timeout=120)
