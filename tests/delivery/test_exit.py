"""However a process ends or forks, each span arrives once and nothing holds the host up."""

import time

import pytest

from tests.support import hosts
from tests.support.hosts import names
from tests.support.receivers import GrpcReceiver, HttpReceiver


@pytest.fixture(params=[HttpReceiver, GrpcReceiver], ids=["http", "grpc"])
def receiver(request):
    with request.param() as receiver:
        yield receiver


def test_spans_still_queued_at_exit_arrive(receiver, tmp_path):
    host = hosts.run(tmp_path, "obs.configure('s'); spans('a', 50)", receiver.env)
    assert receiver.names == names("a", 50)
    assert host.log == []


@pytest.mark.parametrize("fault", ["refuse", "stall", "unavailable"])
def test_a_dead_collector_costs_one_warning_and_does_not_hold_up_exit(receiver, fault, tmp_path):
    getattr(receiver, fault)()
    code = "obs.configure('s'); spans('a', 2000); pause()"
    # Were the exporter waited for, exit would take this many seconds.
    with hosts.start(tmp_path, code, receiver.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "50"}) as host:
        host.paused()
        began = time.monotonic()
        host.resume()
        host.finish()
    assert time.monotonic() - began < 6
    [warning] = host.log
    assert warning.startswith("WARNING otel_agent_obs")
    assert receiver.endpoint in warning


def test_a_dead_collector_does_not_cost_the_file_its_spans(tmp_path):
    code = "obs.configure('s', endpoint=os.environ['URL'], file='t.jsonl'); spans('a', 20)"
    with HttpReceiver() as receiver:
        receiver.stall()
        env = {"URL": receiver.endpoint, "OTEL_BSP_SCHEDULE_DELAY": "60000"}
        host = hosts.run(tmp_path, code, env)
    assert (tmp_path / "t.jsonl").read_text().count('"spanId"') == 20
    [warning] = host.log
    assert "20 because time ran out at shutdown" in warning


def test_flush_and_shutdown_keep_to_their_time(receiver, tmp_path):
    receiver.stall()
    code = """
        obs.configure('s')
        spans('a', 10)
        began = time.monotonic()
        print(obs.flush(0.1), obs.shutdown(0.1), time.monotonic() - began < 5)
    """
    host = hosts.run(tmp_path, code, receiver.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "50"})
    assert host.printed == "False False True"
    assert len(host.log) == 1


def test_flush_then_os_exit_delivers_each_span_once(receiver, tmp_path):
    code = "obs.configure('s'); spans('a', 600); os._exit(0 if obs.flush(30) else 1)"
    hosts.run(tmp_path, code, receiver.env)
    assert receiver.names == names("a", 600)


def test_forked_children_send_their_own_spans_and_not_their_parents(receiver, tmp_path):
    code = """
        obs.configure('s')
        spans('sent', 5)
        assert obs.flush(30)
        spans('queued', 5)
        children = []
        for child in 'xy':
            if pid := os.fork():
                children.append(pid)
            else:
                spans(child, 5)
                sys.exit()
        for pid in children:
            assert os.waitpid(pid, 0)[1] == 0
        spans('after', 5)
    """
    hosts.run(tmp_path, code, receiver.env)
    expected = [name for part in ("sent", "queued", "x", "y", "after") for name in names(part, 5)]
    assert sorted(receiver.names) == sorted(expected)


def test_a_fork_in_the_middle_of_a_request_loses_and_repeats_nothing(receiver, tmp_path):
    code = """
        obs.configure('s')
        spans('parent', 5)
        pause()
        if not os.fork():
            spans('child', 5)
            os._exit(0 if obs.flush(30) else 1)
        pause()
        assert os.wait()[1] == 0 and obs.flush(30)
    """
    receiver.stall()
    with hosts.start(tmp_path, code, receiver.env | {"OTEL_BSP_SCHEDULE_DELAY": "100"}) as host:
        host.paused()
        receiver.wait_for(attempts=1)
        host.resume()
        host.paused()
        receiver.wait_for(attempts=2)
        receiver.recover()
        host.resume()
        host.finish()
    assert sorted(receiver.names) == names("child", 5) + names("parent", 5)


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
@pytest.mark.parametrize("configured", ["on import", "in the worker"])
def test_a_multiprocessing_worker_needs_no_flush(method, configured, tmp_path):
    code = f"""
        import multiprocessing

        def configure(place):
            if place == {configured!r}:
                obs.configure('s')

        def work():
            configure('in the worker')
            spans('worker', 5)

        configure('on import')
        if __name__ == '__main__':
            worker = multiprocessing.get_context({method!r}).Process(target=work)
            worker.start()
            worker.join()
    """
    with HttpReceiver() as receiver:
        host = hosts.run(tmp_path, code, receiver.env)
    assert receiver.names == names("worker", 5)
    assert host.log == []


def test_children_forked_from_c_send_their_own_spans_under_ids_of_their_own(tmp_path):
    code = """
        import ctypes, pathlib

        def awake():
            stats = pathlib.Path('/proc/self/task').glob('*/stat')
            return sum(stat.read_text().rpartition(') ')[2][0] != 'S' for stat in stats)

        fork = ctypes.PyDLL(None).fork
        obs.configure('s')
        with obs.tool('parent'):
            spans('queued', 2)
            # CPython itself hangs after such a fork, if another thread was waiting for the GIL.
            while any(time.sleep(0.01) or awake() > 1 for _ in range(3)):
                pass
            for child in 'xy':
                if not fork():
                    spans(child, 2)
                    os._exit(0 if obs.flush(30) else 1)
            assert os.wait()[1] == os.wait()[1] == 0
    """
    with HttpReceiver() as receiver:
        hosts.run(tmp_path, code, receiver.env | {"OTEL_BSP_SCHEDULE_DELAY": "60000"})
    expected = [*names("queued", 2), *names("x", 2), *names("y", 2), "execute_tool parent"]
    assert sorted(receiver.names) == sorted(expected)
    assert len({span.span_id for span in receiver.spans}) == 7


def test_a_slow_price_table_costs_a_short_script_no_span(tmp_path):
    code = """
        import sys
        from types import SimpleNamespace

        def calc_price(usage, *_, **__):
            time.sleep(2 if usage else 0)
            return SimpleNamespace(total_price=0.25)

        table = SimpleNamespace(Usage=dict, calc_price=calc_price)
        sys.modules['genai_prices'] = sys.modules['genai_prices.data'] = table
        obs.configure('s', file='t.jsonl')
        with obs.agent('support'), obs.model('scripted') as call:
            call.set_usage(input_tokens=7)
    """
    host = hosts.run(tmp_path, code)
    written = (tmp_path / "t.jsonl").read_text()
    assert (written.count('"spanId"'), "0.25" in written, host.log) == (2, True, [])
