"""Fails unless every span is delivered to a receiver that throttles, flaps, stalls and restarts."""

import sys

from run import table

from tests.support.receivers import GrpcReceiver, HttpReceiver
from tests.support.soak import soak

if __name__ == "__main__":
    tallies = {}
    for kind in HttpReceiver, GrpcReceiver:
        with kind() as receiver:
            tallies[kind.protocol] = soak(receiver, rounds=10, runs_a_second=200)
    rows = [[protocol, *(f"{n:,}" for n in tally)] for protocol, tally in tallies.items()]
    table("Soak", ["", "Spans", "Arrived", "Arrived twice", "Dropped", "Requests"], rows)
    sys.exit(any(tally.arrived != tally.made for tally in tallies.values()))
