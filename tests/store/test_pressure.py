"""A store that is swamped, locked for a while, or behind sockets that have gone silent."""

import asyncio
import pickle
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

import otel_agent_obs as obs
from otel_agent_obs._store.pool import Pool
from tests.support import internals
from tests.support.stores import eventually, locked, postgres_only, sqlite_only


def test_a_burst_has_few_threads_and_no_denial(store):
    before, threads = threading.active_count(), []

    def count(request):
        threads.append(threading.active_count() - before)

    @obs.Gate(guards=[obs.no_blind_retry, count], store=store, hook_timeout=60)
    async def pay(n):
        return n

    async def main():
        return await asyncio.gather(*map(pay, range(150)))

    assert asyncio.run(main()) == list(range(150))
    assert store.unsettled() == []
    assert max(threads) < 75  # 40 are at work, and some may not have quite ended.


@sqlite_only
def test_a_wait_behind_others_is_no_fault_and_calls_run_in_order(store, monkeypatch):
    """Together the claims take longer than the limit for one."""
    clock, ran = Clock(), []
    internals.override(monkeypatch, store_clock=clock, store_wait=lambda: 0.01 + clock.step)
    internals.before_each(monkeypatch, "claim", lambda *_: clock.tick())

    @obs.Gate(store=store)
    async def pay(n):
        ran.append(n)

    async def main():
        await asyncio.gather(*map(pay, range(30)))

    asyncio.run(main())
    assert ran == list(range(30))


class Clock:
    now, step = 1.0, 0.001

    def monotonic(self):
        return self.now

    def tick(self):
        self.now += self.step


@sqlite_only
def test_a_burst_on_a_locked_store_is_denied_without_waiting_in_turn(store, url, monkeypatch):
    claims = []
    internals.before_each(monkeypatch, "claim", lambda *_: claims.append(1))

    @obs.Gate(store=store, otherwise=lambda denial: denial.decided_by)
    async def pay(n):
        pass

    async def main():
        return await asyncio.gather(*map(pay, range(100)))

    with locked(url), monkeypatch.context() as patch:
        internals.override(patch, store_timeout=0.1)
        assert set(asyncio.run(main())) == {"store"}
    assert asyncio.run(pay(0)) is None
    assert len(claims) < 100
    eventually(lambda: not store.unsettled())


def test_threads_get_a_connection_in_the_order_in_which_they_asked():
    pool, order = Pool(1, "test"), []

    def take(n):
        pool.acquire(patient=True)
        order.append(n)
        pool.release()

    with ThreadPoolExecutor(5) as threads, pool.turn():
        for n in range(5):
            threads.submit(take, n)
            eventually(lambda n=n: len(pool._line) > n)
    assert order == list(range(5))


def test_an_ending_is_recorded_once_the_store_is_back(gated, store, url, monkeypatch, caplog):
    with ExitStack() as outage:

        @gated(obs.Gate(guards=[obs.no_blind_retry], store=store))
        def restart():
            internals.override(outage.enter_context(monkeypatch.context()), store_timeout=0.1)
            outage.enter_context(locked(url))
            return "ok"

        assert restart() == "ok"
        assert "It will be tried again" in caplog.text
    eventually(lambda: not store.unsettled())
    assert [row.event for row in store.audit()] == ["running", "returned"]


class Proxy:
    """Passes bytes to the test's server. A connection that is made silent stays open."""

    def __init__(self, url):
        parts = urlsplit(url)
        self._server = parts.hostname, parts.port or 5432
        self._front = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(
            parts.netloc.rpartition("@")[2], f"127.0.0.1:{self._front.getsockname()[1]}", 1
        )
        self._sockets, self._silent = [self._front], set()
        self.loses_the_answer_to = None
        threading.Thread(target=self._accept, daemon=True).start()

    def fail_over(self):
        self._silent.update(self._sockets)

    def close(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                pair = self._front.accept()[0], socket.create_connection(self._server)
                self._sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if self.loses_the_answer_to and self.loses_the_answer_to in data:
                    self.loses_the_answer_to = None
                    self._silent.add(sink)
                if source not in self._silent:
                    sink.sendall(data)


@pytest.fixture
def proxy(url, monkeypatch):
    internals.override(monkeypatch, postgres_grace=0.2)
    proxy = Proxy(f"{url}&sslmode=disable")
    yield proxy
    proxy.close()


@postgres_only
def test_after_a_failover_silent_connections_are_replaced_and_no_call_is_denied(proxy):
    pay = obs.Gate(guards=[obs.no_blind_retry], store=obs.Store(proxy.url))(lambda n: "paid")
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(pay, range(16))) == {"paid"}
        proxy.fail_over()
        assert set(pool.map(pay, range(16, 32))) == {"paid"}


@postgres_only
def test_a_claim_whose_commit_got_no_answer_is_withdrawn(proxy, store, monkeypatch):
    pay = obs.Gate(store=obs.Store(proxy.url), otherwise=lambda denial: "denied")(lambda: "paid")
    internals.override(monkeypatch, store_timeout=1.5)
    proxy.loses_the_answer_to = b"COMMIT\0"
    assert pay() == "denied"
    eventually(lambda: [row.event for row in store.audit()] == ["running", "withdrawn"])


def test_a_store_can_be_pickled(store):
    obs.Gate(store=pickle.loads(pickle.dumps(store)))(lambda: None)()
    assert len(store.audit()) == 2
