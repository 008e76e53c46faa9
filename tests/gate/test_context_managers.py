"""A gate and a check above `@contextmanager`, whose work is done when its block is left."""

import asyncio
import contextlib

import pytest

import otel_agent_obs as obs


@pytest.fixture
def gate(tmp_path):
    with contextlib.closing(obs.Store(tmp_path / "gate.db")) as store:
        yield obs.Gate(guards=[obs.no_blind_retry], remember_for=0, store=store)


@pytest.fixture(params=["sync", "async"])
def save(request, gate):
    """Saves a row in a transaction, which commits when it is left."""
    table = []

    def stacked(fn):
        return obs.tool(gate(obs.check("rows", read=lambda: table, expect=obs.adds())(fn)))

    @stacked
    @contextlib.contextmanager
    def transaction():
        yield (pending := [])
        table.extend(pending)

    @stacked
    @contextlib.asynccontextmanager
    async def atransaction():
        yield (pending := [])
        table.extend(pending)

    def save(write):
        with transaction() as pending:
            write(pending)

    async def asave(write):
        async with atransaction() as pending:
            write(pending)

    return save if request.param == "sync" else lambda write: asyncio.run(asave(write))


def test_the_state_is_read_when_the_block_is_left(save):
    def write(pending):
        pending.append("row")
        obs.observe("something else", read=lambda: 0, expect=1)

    with obs.agent("run"):
        save(write)
        save(write)
        assert [v.status for v in obs.verdicts() if v.check == "rows"] == ["observed"] * 2


@pytest.mark.parametrize(("write", "status"), [(len, "needs_evidence"), (list.pop, "blocked")])
def test_a_block_that_failed_or_had_no_effect_is_not_retried(save, write, status):
    with obs.agent("run"):
        with contextlib.suppress(IndexError):
            save(write)
        assert [verdict.status for verdict in obs.verdicts()] == [status]
        with pytest.raises(obs.Denied):
            save(write)


def test_a_manager_used_as_a_decorator_is_gated_each_time():
    asked, entered = [], []

    @obs.Gate(guards=[asked.append])
    @contextlib.contextmanager
    def session():
        yield entered.append(1)

    work = session()(lambda: None)
    work(), work()
    assert (len(asked), len(entered)) == (2, 2)
