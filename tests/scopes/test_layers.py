"""What the driver promises for every gate and check, whatever happens to the call."""

import asyncio
import contextlib
import functools
import gc
import weakref

import pytest

import otel_agent_obs as obs
from tests.support.stores import eventually


def in_the_background(fn):
    return functools.wraps(fn)(lambda *args: asyncio.ensure_future(fn(*args)))


def test_ignore_reaches_a_check_in_a_task_that_outlives_the_call():
    state = {"code": "old"}

    @obs.tool(ignore=["code"])
    @in_the_background
    @obs.Gate()
    @obs.check("code", read=lambda: state, expect=obs.has("code"), otherwise=lambda _, v: str(v))
    async def store(code):
        state["code"] = "wrong"

    async def run():
        return await store("S3CRET")

    assert asyncio.run(run()).endswith("code differs.")


def test_ignore_reaches_a_check_through_a_partial():
    check = obs.check(
        "a", read=lambda: {"code": ""}, expect=obs.has("code"), otherwise=lambda _, v: str(v)
    )
    store = functools.partial(check(lambda code, note: None), note="")
    assert obs.tool("store", ignore=["code"])(store)("S3CRET").endswith("code differs.")


def test_a_task_that_outlives_its_gated_call_keeps_the_key(tmp_path):
    async def send():
        with obs.check("sent", read=lambda: 1, expect=1):
            return obs.idempotency_key()

    @obs.Gate(store=obs.Store(tmp_path / "agent.db"))
    async def pay():
        return obs.idempotency_key(), asyncio.create_task(send())

    async def run():
        key, task = await pay()
        assert await task == key

    asyncio.run(run())


def test_a_task_does_not_keep_the_states_of_the_check_that_started_it():
    class Page:
        pass

    pages = weakref.WeakSet()

    def read():
        pages.add(page := Page())
        return page

    @obs.check("page", read=read, expect=lambda page: True)
    async def start():
        return asyncio.create_task(asyncio.sleep(3600))

    async def run():
        task = await start()
        gc.collect()
        assert not pages
        task.cancel()

    asyncio.run(run())


def test_otherwise_may_hand_on_a_task_without_waiting_for_it():
    @obs.check("job", read=lambda: 0, expect=1, otherwise=lambda result, verdict: result)
    async def start():
        return asyncio.create_task(asyncio.sleep(3600))

    async def run():
        assert (await start()).cancel()

    asyncio.run(run())


def test_a_checked_coroutine_can_be_closed_and_needs_no_event_loop(tmp_path):
    class Pause:
        def __await__(self):
            yield

    async def read():
        return 0

    @obs.check("paid", read=read, expect=1)
    async def pay():
        await Pause()

    with obs.agent("support"):
        call = pay()
        call.send(None)
        call.close()
        [verdict] = obs.verdicts()
    assert verdict.status == "blocked"


def test_stop_iteration_reaches_the_caller_as_it_is():
    with pytest.raises(StopIteration):
        obs.Gate()(obs.check("a", read=lambda: 0, expect=1)(lambda: next(iter(()))))()


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_gated_action_that_never_runs_holds_up_no_repeat(tmp_path):
    store = obs.Store(tmp_path / "agent.db")
    gate = obs.Gate(guards=[obs.no_blind_retry], store=store)

    async def pay(): ...

    @gate
    @contextlib.contextmanager
    def transaction():
        yield

    gate(functools.wraps(pay)(lambda: pay()))().close()
    transaction()
    gc.collect()
    eventually(lambda: not store.unsettled())


def test_a_gated_coroutine_that_is_closed_is_recorded_as_raised(tmp_path):
    store = obs.Store(tmp_path / "agent.db")

    @obs.Gate(store=store)
    @contextlib.contextmanager
    def transaction():
        yield

    def rows():
        with transaction():
            yield 1

    next(reading := rows())
    reading.close()
    eventually(lambda: [call.phase for call in store.unsettled()] == ["raised"])


def test_choose_cannot_change_the_arguments_that_the_guards_saw():
    run = obs.Gate()(obs.choose(lambda steps: steps.clear())(lambda steps: steps))
    assert run(["BEGIN", "DELETE"]) == ["BEGIN", "DELETE"]
