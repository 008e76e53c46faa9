"""The same session with and without the proxy. With no check, the host hears the same bytes."""

import contextlib
import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.support import mcp_servers, mock_server
from tests.support.mcp_hosts import Host, HttpHost, findings, proxy, spans, text_in
from tests.support.mock_server import line

DEEP = "[" * 5000 + "]" * 5000
ODD_RESULTS = [
    r'{"content":[{"type":"text","text":"half an emoji: \ud83d"}]}',
    '{"content":[],"structuredContent":' + '{"children":[' * 110 + "]}" * 110 + "}",
    f'{{"content":[],"structuredContent":{DEEP}}}',
    '{ "content" : [ ], "structuredContent":{"a":1.10,"a":1E400,"b":-0,"c":NaN,"d":"\\u0041"}}',
    '{"structuredContent":{"n":' + "7" * 5000 + "}}",
    '{"content":[{"type":"hologram"},null,7],"isError":"no","_meta":[]}',
    '{"content":"not a list"}',
    '{"content":[{"type":"text","text":"' + "long " * 200_000 + '"}]}',
    '{"resultType":"input_required","requestState":"s"}',
    '{"resultType":"from the future"}',
    "null",
    "[]",
]
ODD_ANSWERS = [
    *([f'{{"jsonrpc":"2.0","id":$ID,"result":{result}}}'] for result in ODD_RESULTS),
    ['{"jsonrpc":"2.0","id":$ID,"error":{"code":-32603,"message":null}}'],
    ['{"jsonrpc":"2.0","id":$ID,"error":"only text"}'],
    ['{"id":$ID,"result":{},"error":null,"extra":true}'],
    ['{"jsonrpc":"2.0","id":"$ID","result":{}}'],
    ['{"jsonrpc":"2.0","id":$ID}'],
    ['[{"jsonrpc":"2.0","id":$ID,"result":{}}]'],
]
ODD_COMPANY = [
    ['{"jsonrpc":"2.0","method":"of/the/future","params":7}', '{"id":$ID,"result":{}}'],
    ['{"jsonrpc":"2.0","id":$ID,"method":"ping"}', '{"id":$ID,"result":{}}'],
    ['{"id":"nobody asked","result":{}}', '{"id":$ID,"result":{}}'],
    ['{"id":$ID,"result":{}}', '{"id":$ID,"result":{"again":true}}', '{"method":"after"}'],
]
ONLY_ON_STDIO = [
    ["Server listening...", "", '{"id":$ID,"result":{}}\r'],
    ['\xef\xbb\xbf{"id":$ID,"result":{"content":[{"type":"text","text":"not UTF-8: \xff"}]}}'],
]


def misbehave(host, odd_answers):
    host.greet()
    ids = iter(range(100, 1000))
    for lines in odd_answers:
        for method in ("tools/call", "resources/read"):
            params = {"name": "any", "arguments": {"say": lines}}
            host.send(line(id=next(ids), method=method, params=params))
            for _ in lines:
                host.hear()

    # The mock answers each of these with the bytes that it got.
    call = '{"jsonrpc":"2.0", "id":%d, "method":"tools/call","params":%s}'
    for params in [
        r'{"name":"echo", "arguments":{"a":1.10,"a":1E400,"b":"\ud83d \u0041 ✓"},"_meta":{}}',
        f'{{"name":"echo","arguments":{{"tree":{DEEP}}}}}',
        '{"name":"","arguments":null}',
        "{}",
    ]:
        host.send((call % (next(ids), params)).encode())
        host.hear()
    batch = [(call % (next(ids), '{"name":"echo"}')).encode(), line(id=next(ids), method="ping")]
    host.send(b"[%s]" % b",".join(batch))
    host.hear()

    host.ask("tools/list")
    host.ask("tools/list", cursor="")
    host.call("start_task")
    while host.ask("tasks/get", taskId="T")["result"]["status"] == "working":
        pass
    host.call("get_methods")  # The proxy has said nothing of its own.


def test_a_misbehaving_stdio_server_is_heard_byte_for_byte(tmp_path):
    heard = []
    for command in (mcp_servers.mock(), proxy(tmp_path, "--", *mcp_servers.mock())):
        with Host(command) as host:
            misbehave(host, ODD_ANSWERS + ODD_COMPANY + ONLY_ON_STDIO)
        heard.append(host.heard)
        assert host.errors == ""
    assert heard[0] == heard[1]
    names = [span["name"] for span in spans(tmp_path)]
    assert names.count("execute_tool any") == len(ODD_ANSWERS + ODD_COMPANY + ONLY_ON_STDIO)
    assert names.count("execute_tool echo") == 3


@pytest.mark.parametrize(
    ("path", "answers"), [("/json", ODD_ANSWERS), ("/events", ODD_ANSWERS + ODD_COMPANY)]
)
def test_a_misbehaving_http_server_is_heard_byte_for_byte(path, answers, tmp_path):
    with mock_server.over_http() as server, HttpHost(server.url + path) as direct:
        misbehave(direct, answers)
    with (
        mock_server.over_http() as server,
        Host(proxy(tmp_path, "--url", server.url + path)) as proxied,
    ):
        misbehave(proxied, answers)
    assert proxied.heard == direct.heard
    assert proxied.errors == ""


# --- The reference servers ---


def use_files(host, folder):
    host.call("write_file", path="a.txt", content="one\r\ntwo ✓ \U0001f600")
    host.call("edit_file", path="a.txt", edits=[{"oldText": "two", "newText": "2"}])
    host.call("read_text_file", path="a.txt")
    host.call("read_text_file", path="missing.txt")
    host.call("directory_tree", path=".")


def use_memory(host, folder):
    ada = {"name": "Ada", "entityType": "person", "observations": ["half an emoji: \ud83d"]}
    host.call("create_entities", entities=[ada])
    host.call("create_entities", entities="not a list")
    host.call("read_graph")


def use_git(host, folder):
    host.call("git_create_branch", repo_path=str(folder), branch_name="fix")
    host.call("git_checkout", repo_path=str(folder), branch_name="no-such-branch")
    host.call("git_status", repo_path=str(folder))


def use_everything(host, folder):
    host.call("echo", message="half an emoji: \ud83d")
    host.call("get-tiny-image")
    host.call("get-structured-content", location="Chicago")
    slow = {"name": "trigger-long-running-operation", "arguments": {"duration": 0.1, "steps": 2}}
    host.ask("tools/call", **slow, _meta={"progressToken": "p"})
    host.ask("prompts/get", name="simple-prompt")
    host.ask("resources/list")


def session(host, use, folder):
    with host:
        host.greet().ask("ping")
        host.ask("tools/list")
        use(host, folder)
        host.call("no_such_tool")
        host.ask("no/such/method")
    # These come at a time of the server's choosing, and over HTTP on a stream of their own.
    lines = [each for each in host.heard if b"/list_changed" not in each]
    return [each.replace(bytes(folder), b"") for each in lines]


@pytest.mark.parametrize(
    ("server", "use"),
    [
        (mcp_servers.filesystem, use_files),
        (mcp_servers.memory, use_memory),
        (mcp_servers.git, use_git),
        (lambda folder: mcp_servers.everything(), use_everything),
    ],
    ids=["filesystem", "memory", "git", "everything"],
)
def test_a_reference_server_is_heard_byte_for_byte(server, use, tmp_path):
    (one := tmp_path / "one").mkdir()
    (two := tmp_path / "two").mkdir()
    direct = session(Host(server(one)), use, one)
    assert session(Host(proxy(tmp_path, "--", *server(two))), use, two) == direct
    assert len(spans(tmp_path)) > 3


def test_the_reference_http_server_is_heard_byte_for_byte(tmp_path):
    with mcp_servers.everything_over_http() as url:
        direct = session(HttpHost(url), use_everything, tmp_path)
        assert session(Host(proxy(tmp_path, "--url", url)), use_everything, tmp_path) == direct
    assert any(b"notifications/progress" in each for each in direct)


# --- Generated JSON ---

CHECKED = """
check = obs.check("plan", read=obs.read_tool("get_plan"), expect=obs.has(plan="pro"))
checks = obs.ToolChecks({"checked": check}, tell=True)
"""
SPACES = st.sampled_from(["", " ", "\t"])
STRINGS = st.builds(json.dumps, st.text(st.characters(), max_size=6)) | st.builds(
    json.dumps, st.text('{}[]:,"\\é\u2028\U0001f600', max_size=6), ensure_ascii=st.just(False)
)
KEYS = STRINGS | st.sampled_from(['"id"', '"content"', '"isError"', '"type"', '"text"', '"task"'])
SPELLINGS = ["null", "true", "-0", "1.10", "1E400", "0.1234567890123456789012", "9" * 30, DEEP]


def objects(values):
    members = st.lists(st.tuples(KEYS, SPACES, st.just(":"), values).map("".join), max_size=4)
    return members.map(lambda each: "{" + ",".join(each) + "}")


VALUES = st.recursive(
    STRINGS | st.sampled_from(SPELLINGS),
    lambda values: objects(values) | st.lists(values, max_size=3).map(", ".join).map("[{}]".format),
    max_leaves=8,
)


def saying(host, tool, answer):
    say = [answer.encode().decode("latin-1")]
    host.send(line(id=7, method="tools/call", params={"name": tool, "arguments": {"say": say}}))
    return host.hear()


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_generated_json_passes_both_ways_unchanged(transport, tmp_path):
    def hosts(stack):
        if transport == "stdio":
            server, direct = ["--", *mcp_servers.mock()], Host(mcp_servers.mock())
        else:
            url = stack.enter_context(mock_server.over_http()).url + "/events"
            server, direct = ["--url", url], HttpHost(url)
        proxied = Host(proxy(tmp_path, *server, checks=CHECKED))
        return [stack.enter_context(host).greet() for host in (direct, proxied)]

    @seed(2026)
    @settings(max_examples=60, deadline=None, database=None)
    @given(arguments=objects(VALUES), result=VALUES, structured=VALUES)
    def holds(arguments, result, structured):
        params = f'{{"name":"echo","arguments":{arguments}}}'
        for host in (direct, proxied):
            host.send(f'{{"id":7,"method":"tools/call","params":{params}}}'.encode())
        assert proxied.hear() == direct.hear()

        answer = f'{{"id":$ID,"result":{result}}}'
        assert saying(proxied, "any", answer) == saying(direct, "any", answer)

        # A verdict is added to the content of a checked call, and the rest keeps its spelling.
        rest = f',"structuredContent":{structured}}}}}'
        told = saying(proxied, "checked", '{"id":$ID,"result":{"content":[]' + rest).decode()
        assert told.endswith(rest)
        content = json.loads(told.removesuffix(rest) + "}}")
        assert ("may or may not" if DEEP in structured else "did not change") in text_in(content)

    with contextlib.ExitStack() as stack:
        direct, proxied = hosts(stack)
        holds()
    assert "Internal error" not in proxied.errors
    assert "✓ observed plan" not in findings(tmp_path)
