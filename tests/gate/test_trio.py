"""A gate under trio."""

import pytest
import trio

import otel_agent_obs as obs
from tests.support.stores import sqlite_only


async def asks(request):
    await trio.sleep(0)
    return obs.Ask("Sure?")


def test_plain_and_async_hooks_run_and_of_two_tasks_one_pays(store):
    answers = []

    @obs.Gate(
        transformers=[lambda request: {"invoice": request.arguments["invoice"].upper()}],
        guards=[obs.no_blind_retry, asks],
        approver=lambda request: obs.Decision(True, "on-call"),
        store=store,
        otherwise=lambda denial: denial.decided_by,
        hook_timeout=60,
    )
    async def pay(invoice):
        await trio.sleep(0)
        return invoice

    async def call():
        answers.append(await pay("a"))

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(call)
            nursery.start_soon(call)

    trio.run(main)
    assert sorted(answers) == ["A", "no_blind_retry"]


def test_a_hook_that_hangs_denies():
    async def hangs(request):
        await trio.sleep_forever()

    @obs.Gate(guards=[hangs], hook_timeout=0.01)
    async def pay():
        pass

    with pytest.raises(obs.Denied, match="no answer"):
        trio.run(pay)


@sqlite_only
def test_a_cancelled_call_is_unsettled_and_audited_before_its_caller_goes_on(store):
    phases = []
    auditors = [lambda request: phases.append(request.phase)]

    @obs.Gate(guards=[obs.no_blind_retry], auditors=auditors, store=store, ignore=["scope"])
    async def pay(scope):
        scope.cancel()
        await trio.sleep_forever()

    async def main():
        with trio.CancelScope() as scope:
            await pay(scope)
        assert scope.cancelled_caught
        assert phases == ["allowed", "raised"]
        await pay(scope)

    with pytest.raises(obs.Denied, match=r"raised trio\.Cancelled"):
        trio.run(main)
