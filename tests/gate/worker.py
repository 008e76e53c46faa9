"""A process for tests to kill, race and starve: `worker.py JOB STORE FOLDER [PLACE]`."""

import multiprocessing
import os
import resource
import signal
import sqlite3
import sys
import threading
from pathlib import Path

import otel_agent_obs as obs

sys.path.append(str(Path(__file__).parents[2]))
from tests.support import internals

job, url, folder, place = [*sys.argv[1:], None][:4]
INCIDENT = {"gather": ["query"], "query": ["query", "report"]}
processes = multiprocessing.get_context("fork")


def reach(here):
    if here == place:
        os.kill(os.getpid(), signal.SIGKILL)


def append(name, line):
    with Path(folder, name).open("a") as file:
        print(line, file=file)


def die_before_the_nth_outbox_entry(n):
    """Inside a transaction, after its audit row: the one place that no hook can reach."""
    count = iter(range(1, 100))

    def dying(transaction, table, *rest):
        if table == "agent_obs_outbox" and next(count) == n:
            reach(place)

    internals.before_each(internals.FOR_GOOD, "insert_row", dying)


def call():
    def approver(request):
        reach("approval")
        return obs.Decision(True, "operator")

    gate = obs.Gate(
        transformers=[lambda request: reach("transformer")],
        guards=[obs.no_blind_retry, lambda request: reach("guard") or obs.Ask("Sure?")],
        approver=approver,
        auditors=[lambda request: reach(f"auditor {request.phase}")],
        store=obs.Store(url),
        otherwise=print,
        hook_timeout=30,
    )

    @gate
    def pay(order):
        reach("before the effect")
        append("effects", order)
        reach("after the effect")

    if place in ("claiming", "recording the end"):
        die_before_the_nth_outbox_entry(3 if place == "claiming" else 4)
    pay("A1")


def deliver():
    def send(record):
        append("delivered", record.id)
        reach(record.event)

    obs.Store(url).deliver(send)


def machine():
    run = obs.StateMachine("incident", INCIDENT, "gather", store=obs.Store(url), key="run 1")
    with run.enter("gather"):
        run.data["alerts"] = ["disk"]
    for n in (1, 2):
        with run.enter("query"):
            run.data["rows"] = n
            reach(f"inside query {n}")
        reach(f"after query {n}")


def in_eight_processes(work):
    children = [processes.Process(target=work) for _ in range(8)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    sys.exit(any(child.exitcode for child in children))


def race():
    """All eight pass every earlier step before any of them may claim the call."""
    store, ready, over = obs.Store(url), processes.Barrier(8), processes.Barrier(8)

    def line_up(request):
        if request.phase == "allowed":
            ready.wait()

    def refused(refusal):
        if isinstance(refusal, obs.ApprovalPending):
            return store.decide(refusal.id, approve=True, actor="operator")
        append("refusals", refusal.decided_by)
        return over.wait(60)

    guard = obs.no_blind_retry if place == "call" else lambda request: obs.Ask("Sure?")

    @obs.Gate(guards=[guard], auditors=[line_up], store=store, otherwise=refused, hook_timeout=60)
    def pay(order):
        append("effects", order)
        over.wait(60)

    if place == "approval":
        pay("A1")
    in_eight_processes(lambda: pay("A1"))


def first_use():
    ready = processes.Barrier(8)

    def work():
        ready.wait()
        gate = obs.Gate(guards=[lambda r: obs.Ask("Sure?")], store=obs.Store(url), otherwise=id)
        gate(lambda: None)()

    in_eight_processes(work)


def outlive_parent():
    """The parent closes the store while its forked child goes on writing, and is then killed."""
    store = obs.Store(url)
    act, turn = obs.Gate(store=store)(lambda: None), processes.Barrier(2)
    act()
    if os.fork() == 0:
        act()
        turn.wait()
        turn.wait()
        act()
        os.kill(os.getpid(), signal.SIGKILL)
    turn.wait()
    act()
    store.close()
    turn.wait()
    os.wait()


def fill_disk():
    act = obs.Gate(store=obs.Store(url), otherwise=lambda denial: sys.exit(str(denial)))(append)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
    for n in range(1000):
        act("effects", n)


def open_together():
    ready = processes.Barrier(8)
    in_eight_processes(lambda: (ready.wait(), obs.Store(url).audit()))


def open_and_die():
    def dying(transaction, statement, *values):
        if place in statement:
            reach(place)

    internals.before_each(internals.FOR_GOOD, "run_statement", dying)
    obs.Store(url)


def end_while_locked():
    """The process would exit with its call's ending unrecorded."""
    other = sqlite3.connect(url, isolation_level=None, check_same_thread=False)
    store = obs.Store(url)

    @obs.Gate(store=store)
    def act():
        other.execute("BEGIN IMMEDIATE")
        internals.override(internals.FOR_GOOD, store_timeout=0.05)

    act()
    internals.override(internals.FOR_GOOD, store_timeout=60)
    unlock = threading.Timer(0.2, other.close)
    unlock.daemon = True
    unlock.start()


with obs.agent("worker", conversation_id="c1"):
    globals()[job]()
