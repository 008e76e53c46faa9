"""`configure(file=)` appends OTLP JSON Lines that any OTLP reader takes."""

import json
import re

import pytest

import otel_agent_obs as obs
from tests.support import hosts
from tests.support.hosts import names


def spans_of(lines):
    return [
        span
        for line in lines
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]


def names_in(path):
    return [span["name"] for span in spans_of(path.read_bytes().splitlines())]


def test_ids_are_hex_enums_are_numbers_and_text_is_readable(tmp_path):
    code = """
        from opentelemetry import trace

        obs.configure('s', file='t.jsonl', detail='transparent')
        with obs.agent('support') as run:
            echo('你好, мир')
            link = trace.Link(run.span.get_span_context())
            trace.get_tracer('other').start_span('linked', links=[link]).end()
        print(f'{run.span.get_span_context().trace_id:032x}')
    """
    trace_id = hosts.run(tmp_path, code).printed
    written = (tmp_path / "t.jsonl").read_bytes()
    tool, agent, linked = spans_of(written.splitlines())
    assert tool["traceId"] == linked["links"][0]["traceId"] == trace_id
    assert tool["parentSpanId"] == linked["links"][0]["spanId"] == agent["spanId"]
    assert re.fullmatch("[0-9a-f]{16}", agent["spanId"])
    assert tool["kind"] == 1
    assert "你好, мир".encode() in written


def test_a_later_run_appends_even_after_half_a_line(tmp_path):
    path = tmp_path / "t.jsonl"
    hosts.run(tmp_path, "obs.configure('s', file='t.jsonl'); spans('a', 2)")
    with path.open("a") as file:
        file.write('{"resourceSp')
    hosts.run(tmp_path, "obs.configure('s', file='t.jsonl'); spans('b', 2)")
    before, after = path.read_text().split('\n{"resourceSp\n')
    assert [span["name"] for span in spans_of(before.splitlines())] == names("a", 2)
    assert [span["name"] for span in spans_of(after.splitlines())] == names("b", 2)


def test_forked_writers_do_not_mix_their_lines(tmp_path):
    code = """
        obs.configure('s', file='t.jsonl')
        for child in 'wxyz':
            if not os.fork():
                for _ in range(5):
                    spans(child, 60)
                    obs.flush(30)
                os._exit(0)
        for child in 'wxyz':
            os.wait()
    """
    hosts.run(tmp_path, code)
    expected = [name for child in "wxyz" for name in names(child, 60) * 5]
    assert sorted(names_in(tmp_path / "t.jsonl")) == sorted(expected)


def test_the_path_holds_through_a_rotation_and_a_change_of_folder(tmp_path):
    code = """
        obs.configure('s', file='t.jsonl')
        spans('old', 1)
        obs.flush(30)
        os.rename('t.jsonl', 'rotated.jsonl')
        os.mkdir('elsewhere')
        os.chdir('elsewhere')
        spans('new', 1)
    """
    hosts.run(tmp_path, code)
    assert names_in(tmp_path / "rotated.jsonl") == names("old", 1)
    assert names_in(tmp_path / "t.jsonl") == names("new", 1)


def test_spans_wait_while_the_file_cannot_be_written(tmp_path):
    code = """
        os.mkdir('logs')
        obs.configure('s', file='logs/t.jsonl')
        os.rename('logs', 'gone')
        spans('a', 3)
        print(obs.flush(0.5))
        os.mkdir('logs')
        print(obs.flush(30))
    """
    host = hosts.run(tmp_path, code)
    assert host.printed.split() == ["False", "True"]
    assert sorted(names_in(tmp_path / "logs/t.jsonl")) == names("a", 3)
    [warning] = host.log
    assert "logs/t.jsonl" in warning
    assert "No such file or directory" in warning


@pytest.mark.parametrize("path", ["ci/traces/t.jsonl", "~/ci/traces/t.jsonl"])
def test_a_missing_folder_is_made_and_a_tilde_is_the_home(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    obs.configure("s", file=path)
    with obs.tool("ping"):
        pass
    assert obs.flush(30)
    assert names_in(tmp_path / "ci/traces/t.jsonl") == ["execute_tool ping"]


@pytest.mark.parametrize("path", ["a_file/t.jsonl", "."])
def test_a_path_that_cannot_be_written_raises_at_once(path, tmp_path):
    (tmp_path / "a_file").touch()
    with pytest.raises(OSError, match=re.escape(str(tmp_path))):
        obs.configure("s", file=tmp_path / path)


def test_a_disk_that_filled_up_leaves_no_torn_line(tmp_path):
    code = """
        import resource

        obs.configure('s', file='t.jsonl')
        spans('a', 1)
        assert obs.flush(30)
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        for room in 2000, 2001, 3000:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, most))
            spans(f'{room}.', 20)
            assert not obs.flush(0.3)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        assert obs.flush(30)
    """
    hosts.run(tmp_path, code)
    later = [name for room in (2000, 2001, 3000) for name in names(f"{room}.", 20)]
    assert names_in(tmp_path / "t.jsonl") == names("a", 1) + later
