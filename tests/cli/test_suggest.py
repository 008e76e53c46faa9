"""`suggest`: the forms of its input, its errors, and that names from the input stay text."""

import ast
import json
import subprocess
import sys

import pytest

from tests.support.command import main, run, run_on, spawn
from tests.support.tool_lists import Draft, tool, tools

TOOLS = tools(
    """get_order(order_id) cancel_order(order_id, reason?) delete_order(order_id)
    refund(order_id, amount:number) send_receipt(order_id) search_customer_accounts(query, limit?)
    create_customer_account(name) close_till() frobnicate()"""
)
PLAIN = [{"name": t["name"], "parameters": t["inputSchema"]} for t in TOOLS]
CHAT = [{"type": "function", "function": each} for each in PLAIN]
ANTHROPIC = [{"name": t["name"], "input_schema": t["inputSchema"]} for t in TOOLS]

SAVED = {
    "a bare list": TOOLS,
    "a JSON-RPC reply": {"jsonrpc": "2.0", "id": 1, "result": {"tools": TOOLS, "nextCursor": None}},
    "a Chat Completions request": {"model": "m", "messages": [], "tools": CHAT},
    "a line of a batch": {"custom_id": "1", "body": {"tools": CHAT}},
    "a request with functions": {"functions": PLAIN},
    "a Responses request": {
        "tools": [{"type": "web_search"}, *({"type": "function", **each} for each in PLAIN)]
    },
    "an Anthropic request": {
        "tools": [*ANTHROPIC, {"type": "web_search_20250305", "name": "web_search"}]
    },
    "a Gemini request": {"tools": [{"googleSearch": {}}, {"functionDeclarations": PLAIN}]},
    "a tool of Gemini's SDK": {"function_declarations": PLAIN, "google_search": None},
    "a Bedrock request": {
        "toolConfig": {
            "tools": [
                {"toolSpec": {"name": t["name"], "inputSchema": {"json": t["parameters"]}}}
                for t in PLAIN
            ]
        }
    },
    "a namespace": [{"type": "namespace", "name": "shop", "tools": PLAIN}],
    "another word for the schema": [
        {"name": t["name"], "parameters_json_schema": t["parameters"]} for t in PLAIN
    ],
    "a schema by reference": [
        t | {"parameters": {"$ref": "#/$defs/In", "$defs": {"In": t["parameters"]}}} for t in PLAIN
    ],
    "a schema in parts": [t | {"parameters": {"allOf": [t["parameters"]]}} for t in PLAIN],
    "a tool listed twice": {"tools": [*TOOLS, TOOLS[0]]},
    "a tool to a line": "\n".join(map(json.dumps, PLAIN)) + "\n\n",
    "files joined by cat": "".join(json.dumps(each, indent=2) for each in CHAT),
    "joined files from Notepad": b"".join(json.dumps([t]).encode("utf-8-sig") for t in TOOLS),
    "a server's pages": json.dumps({"tools": TOOLS[:2], "nextCursor": "2"})
    + json.dumps({"tools": TOOLS[2:]}),
    "from Notepad": json.dumps(TOOLS, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
    "from PowerShell": json.dumps(TOOLS).encode("utf-16"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_list_gives_the_same_draft_however_it_was_saved(tmp_path, content):
    saved = json.dumps(content) if isinstance(content, list) else content
    assert run_on(tmp_path, saved, "suggest").out == Draft(tmp_path, TOOLS).source


@pytest.mark.parametrize(("suffix", "other"), [(".json", "README.md"), (".snap", ".DS_Store")])
def test_each_tool_may_have_a_file_of_its_own(tmp_path, suffix, other):
    expected, folder = Draft(tmp_path, TOOLS).source, tmp_path / "tools"
    folder.mkdir()
    files = [folder / f"{number}{suffix}" for number in range(len(TOOLS))]
    for file, each in zip(files, TOOLS, strict=True):
        file.write_text(json.dumps(each))
    (folder / other).write_text("no tool")
    assert run("suggest", folder).out == run("suggest", *files).out == expected
    files[1].write_text("{")
    assert f"{files[1]}: it is not JSON" in run("suggest", folder).err


def test_a_list_may_be_piped_in(tmp_path):
    assert spawn("suggest", "-", stdin=json.dumps(CHAT)).out == Draft(tmp_path, TOOLS).source


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not JSON"),
        (b"\xff\xd8\xff\xe0", "not JSON"),
        ("[" * 100_000, "not JSON"),
        (json.dumps(TOOLS[0]) + "\n{oops}", "line 2"),
        ("[]", "lists no tools"),
        ("7", "expected a list of tools"),
        ({"messages": []}, "expected a list of tools"),
        ({"jsonrpc": "2.0", "error": {"code": -1}}, "error reply"),
        ({"result": {"tools": TOOLS, "nextCursor": "2"}}, "first page"),
        ({"mcpServers": {"shop": {"command": "shop"}}}, "a host's configuration"),
        ({"tools": ["get_order"]}, "tool 1 is not an object"),
        ({"tools": [TOOLS[0], {"inputSchema": {}}]}, "tool 2 has no name"),
        ({"tools": [{"name": "a", "parameters": ["b"]}]}, "parameters of 'a'"),
        ({"tools": tools("get(a) get(b)")}, "two different tools are named 'get'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_an_error_that_names_the_file_and_the_cause(tmp_path, content, cause):
    result = run_on(tmp_path, content, "suggest")
    assert (result.code, result.out) == (2, "")
    assert str(tmp_path) in result.err
    assert cause in result.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name one of"),
        (["a.json", "--", "server"], "name one of"),
        (["absent.json"], "absent.json: No such file"),
        (["sh"], "put -- before it"),
        (["--", "no-such-server"], "Could not list the tools of no-such-server"),
    ],
)
def test_the_source_must_be_one_that_exists(arguments, cause):
    result = run("suggest", *arguments)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


@pytest.mark.parametrize("pattern", ["(", "", "Error|"])
def test_a_pattern_that_is_broken_or_matches_everything_is_refused(pattern):
    with pytest.raises(SystemExit, match="2"):
        run("suggest", "--declined", pattern, "tools.json")


@pytest.mark.parametrize(("value", "fix"), [("$UNSET", "'UNSET' is not set"), ("5$", "write $$")])
def test_a_header_whose_variable_is_missing_is_not_sent(value, fix, monkeypatch, capsys):
    monkeypatch.delenv("UNSET", raising=False)
    with pytest.raises(SystemExit, match="2"):
        main(["suggest", "--header", f"Authorization: {value}", "tools.json"])
    assert fix in capsys.readouterr().err


ODD = ['"', "'", "\"'\\", '"""', "\n", "\r", "\f", "\0", "\u2028", "\ud800", "[*]", "=1),("]


@pytest.mark.parametrize("odd", ODD, ids=ascii)
def test_names_and_descriptions_stay_text(tmp_path, odd):
    text = f"{odd}escaped(){odd}"
    key, read, write = f"{text} id", f"{text} get_order", f"{text} cancel_order"
    listed = [
        tool(read, [key], text),
        tool(write, [key], text),
        tool(f"{text} refund", [key, text]),
        tool(f"{text} export_order", [key]),
        tool(f"{text} frobnicate"),
        tool("list_notes", [text]),
        tool("add_note", ["body"]),
    ]
    listed[5]["inputSchema"]["properties"][text]["type"] = ["string", "null"]
    draft = Draft(tmp_path, listed, "--declined", '"\n' + "'''")
    nodes = ast.walk(ast.parse(draft.source))
    assert not any(isinstance(node, ast.Name) and "escaped" in node.id for node in nodes)
    assert draft.read_only == [read, "list_notes"]
    assert draft.reads()[write] == f"{read}({key})"


def test_drafts_pass_ruff(tmp_path):
    edits = "edit(path, edits:array) set_file(path, old, new, dryRun?) append_file(path, text)"
    others = ["list_notes() add_note(text)", "get_note()", "sync()", f"read_file(path) {edits}"]
    lists = [TOOLS, *map(tools, others)]
    for number, listed in enumerate(lists):
        for options in [], ["--declined", r'^\s*"Error']:
            source = Draft(tmp_path, listed, *options).source
            (tmp_path / f"draft_{number}_{len(options)}.py").write_text(source)
    for arguments in ["check", "--select=B,C4,E,F,I,RET,RUF,SIM,UP,W"], ["format", "--diff"]:
        done = subprocess.run(
            [sys.executable, "-m", "ruff", *arguments, "--isolated", "--no-cache"],
            cwd=tmp_path,
            capture_output=True,
        )
        assert done.returncode == 0, done.stdout.decode()
