"""`replaces` and `appends`: which edits earn a ✓, and what a mismatch shows of a text."""

import asyncio
import random

import pytest

import otel_agent_obs as obs
from tests.support.reflecting import conclude, outcome

REPLACES, APPENDS = obs.replaces("old", "new"), obs.appends("line")
PAIRS = obs.replaces(lambda edits: edits)
FILLER = "".join(f"line {n} of the file\n" for n in range(20_000))


@pytest.mark.parametrize(
    ("before", "old", "new", "after", "expected"),
    [
        ("a b c", "b", "x", "a x c", "observed"),
        ("a b c", "b ", "", "a c", "observed"),
        ("b", "b", "", "", "observed"),
        (None, "", "x", "x", "observed"),
        ("a b c", "b", "x", "a b c", "needs_evidence"),
        ("a b c", "b", "b", "a b c", "already_met"),
        ("a b c", "b", "x", "x", "not_observed"),
        ("a b c\n", "b", "x", "a x c", "not_observed"),
        ("a b c", "b", "bb", "a bbbb c", "not_observed"),
        ("b", "b", "", None, "not_observed"),
        ("a x c", "b", "x", "a x c", "needs_evidence"),
        ("a\tb", "a b", "x", "x", "changed"),
        ("b b b", "b", "x", "x b b", "changed"),
        ("b b b", "b", "x", "x x x", "changed"),
        ("b b b", "b", "x", "b x b", "not_observed"),
        ("aaa", "aa", "x", "xa", "changed"),
        ("a\r\nb\r\n", "b", "x", "a\nx\n", "changed"),
        ("a b c", "b", None, "a  c", "needs_evidence"),
    ],
)
def test_replaces_wants_that_replacement_and_nothing_else(before, old, new, after, expected):
    assert outcome(before, after, {"old": old, "new": new}, expect=REPLACES) == expected


@pytest.mark.parametrize(
    ("edits", "after", "expected"),
    [
        ([("c", "d"), ("d", "e")], "a a b b e", "observed"),
        ([("c", "d"), ("d", "e")], "a a b b d", "not_observed"),
        ([("a", "x"), ("b", "y")], "x a y y c", "changed"),
        ([("a", "aa")] * 8, "a" * 512, "changed"),
        ([("c", "d"), ("z", "e")], "a a b b d", "changed"),
        ([], "a", "changed"),
        (("ab", "cd"), "a", "needs_evidence"),
        ([{"c": "", "d": ""}], "a a b b d", "needs_evidence"),
    ],
)
def test_pairs_apply_in_order(edits, after, expected):
    assert outcome("a a b b c", after, {"edits": edits}, expect=PAIRS) == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("one", "onetwo", "observed"),
        ("one", "one\n\ntwo", "observed"),
        ("one\n", "one\ntwo\n", "observed"),
        (None, "two", "observed"),
        ("one two", "one two two", "observed"),
        ("one two", "one two", "needs_evidence"),
        ("one\n\n", "one\ntwo", "changed"),
        ("one", "two", "not_observed"),
        ("one", "two\none", "not_observed"),
        ("one", "one\ntwo\ntwo", "not_observed"),
        ("one", "one\ntw", "not_observed"),
        ("one", None, "not_observed"),
    ],
)
def test_appends_wants_the_old_text_and_then_the_new(before, after, expected):
    assert outcome(before, after, {"line": "two"}, expect=APPENDS) == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"content": "a", "size": 1}, {"content": "ab", "size": 2}, "observed"),
        ({"content": "a", "version": 1}, {"content": "a", "version": 2}, "not_observed"),
        ({"id": "n1", "line": "a"}, {"id": "n1", "line": "ab"}, "observed"),
        ({"id": "n1", "line": "a"}, {"id": "n1b", "line": "a"}, "not_observed"),
    ],
)
def test_a_mapping_counts_as_its_text(before, after, expected):
    assert outcome(before, after, {"line": "b"}, expect=APPENDS) == expected


def test_a_state_with_no_one_text_is_only_looked_at_for_a_change(caplog):
    before, after = {"title": "a", "body": "a"}, {"title": "ab", "body": "a"}
    assert outcome(before, after, {"line": "b"}, expect=APPENDS) == "changed"
    assert outcome(before, before, {"line": "b"}, expect=APPENDS) == "needs_evidence"
    assert "Have read return the text itself" in caplog.text


def test_only_the_right_edit_is_observed_and_it_is_never_an_alarm():
    rng = random.Random(1)

    def text(most):
        return "".join(rng.choices("ab\n", k=rng.randint(1, most)))

    for _ in range(300):
        before, old, new, other = text(8), text(3), text(3), text(8)
        right, arguments = before.replace(old, new), {"old": old, "new": new}
        assert outcome(before, right, arguments, expect=REPLACES) != "not_observed"
        assert other == right or outcome(before, other, arguments, expect=REPLACES) != "observed"


def mismatch_of(middle, wrong, display=None, **arguments):
    before = f"{FILLER}{middle}{FILLER}"
    arguments = {"old": "OLD", "new": "$$"} | arguments
    return conclude(before, before.replace("OLD", wrong), arguments, (), display, REPLACES)


def test_a_mismatch_shows_where_the_texts_part(transparent):
    verdict = mismatch_of("echo OLD > lock\n", "$")
    assert "echo $$ > lock" in str(verdict)
    assert "echo $ > lock" in str(verdict)
    assert len(repr(verdict.mismatches)) < 300
    assert len(transparent.one("not_observed").attributes["agent_obs.mismatches"]) < 300


def test_a_summary_has_nothing_of_the_text(summary):
    mismatch_of("echo OLD > lock\n", "$")
    assert summary.one("not_observed").attributes["agent_obs.mismatched_fields"] == ("text",)
    assert b"lock" not in summary.wire


@pytest.mark.parametrize("gap", [0, 15, 28])
def test_a_masked_value_is_not_cut_in_two_and_shown(gap):
    card, space = "4111 2222 3333 4444", " " * gap
    verdict = mismatch_of(f"{card}{space}OLD{space}{card}", "$", {"card": "mask"}, card=card)
    assert "$$" in verdict.mismatches[0].expected
    assert not any(part in repr(verdict.mismatches) for part in card.split())


@pytest.mark.parametrize(
    ("middle", "display"), [("OLD", {"new": "mask"}), ("OLD postgres://app:hush@db", None)]
)
def test_a_masked_argument_or_a_credential_hides_both_texts(middle, display):
    [mismatch] = mismatch_of(middle, "hus", display, new="hush").mismatches
    assert (mismatch.expected, mismatch.read) == ("***", "***")


def test_the_mask_of_the_texts_field_holds():
    states = {"diary": "one"}, {"diary": "hush"}
    verdict = conclude(*states, {"line": "two"}, display={"diary": "mask"}, expect=APPENDS)
    assert str(verdict).endswith("text differs.")


def test_an_ignored_argument_is_not_shown():
    @obs.check("note", read=iter("ab").__next__, expect=APPENDS, ignore=["line"], otherwise="raise")
    def add(line):
        pass

    with pytest.raises(obs.Unverified, match="text differs"):
        add("hush")


def test_a_function_gives_the_text_and_a_default_counts():
    note = ["a b"]

    @obs.check("note", read=lambda: note[-1], expect=obs.replaces(lambda word: f" {word}", "new"))
    def strike(word, new=""):
        note.append(note[-1].replace(f" {word}", new))

    with obs.agent("run"):
        strike("b")
        assert obs.verdicts()[0].status == "observed"


@pytest.mark.parametrize(
    ("mistake", "text"),
    [
        (lambda: {"expect": obs.replaces("line")}, "one function that gives pairs"),
        (lambda: {"expect": obs.appends(["line"])}, "names of arguments"),
        (lambda: {"expect": obs.appends(asyncio.sleep)}, "cannot be async"),
        (lambda: {"expect": obs.appends("text")}, "'text', which no argument fills"),
        (lambda: {"expect": APPENDS, "baseline": False}, "no baseline"),
    ],
)
def test_a_mistake_raises_at_decoration_and_names_the_fix(mistake, text):
    with pytest.raises(TypeError, match=text):
        obs.check("note", read=str, **mistake())(lambda line: None)


PACKAGE = '{\n  "name": "shop",\n  "version": "1.0.0",\n  "port": 80\n}\n'


def served_as_text(expect, before, after, **arguments):
    """The verdict's status, or None, where `read_tool` gets each state as bare text."""
    check = obs.check("file", read=obs.read_tool("read_file"), expect=expect)
    answers = iter([before, "Done.", after])
    with obs.agent("coder"):
        obs.ToolChecks({"edit": check}).call("edit", arguments, lambda *_: next(answers))
        return next((verdict.status for verdict in obs.verdicts()), None)


@pytest.mark.parametrize(
    ("before", "old", "new", "after", "status"),
    [
        (PACKAGE, "1.0.0", "1.1.0", PACKAGE.replace("1.0.0", "1.1.0"), "observed"),
        (PACKAGE, '"port": 80', '"port": 81', PACKAGE.replace("80", "81"), "observed"),
        (PACKAGE, ": 80", ":80", PACKAGE.replace(": 80", ":80"), "observed"),
        (PACKAGE, "80", "80,", PACKAGE.replace("80", "80,"), "observed"),
        ('"a\\nb"', "a\nb", "c\nd", '"c\\nd"', "observed"),
        ("1.2", "2", "3", "1.3", "observed"),
        (PACKAGE, '"port": 80', '"port": 81', PACKAGE.replace("80", "82"), "not_observed"),
        (PACKAGE, '"port": 80', '"port": 81', PACKAGE, "needs_evidence"),
        ('{"text": "a b", "v": 1}', "b", "c", '{"text": "a c", "v": 2}', "observed"),
        ('{"text": "a b", "v": 1}', "b", "c", '{"text": "a d", "v": 2}', "not_observed"),
        ('{"a": "x", "b": "y", "v": 1}', "x", "z", '{"a": "z", "b": "y", "v": 2}', None),
    ],
)
def test_an_edit_to_json_that_is_served_as_text(before, old, new, after, status):
    assert served_as_text(obs.replaces("old", "new"), before, after, old=old, new=new) == status


def test_a_credential_beside_an_edit_to_json_stays_masked():
    before = '{"port": 80, "password": "hunter-two"}'
    check = obs.check("file", read=obs.read_tool("read_file"), expect=obs.replaces("old", "new"))
    answers, edit = iter([before, "Done.", before.replace("80", "82")]), {"old": '"port": 80'}
    checks = obs.ToolChecks({"edit": check}, tell=True)
    told = checks.call("edit", {**edit, "new": '"port": 81'}, lambda *_: next(answers))
    assert "82" in told
    assert "hunter" not in told


def test_a_line_that_is_appended_to_one_line_of_json():
    first, line = '{"event": "start"}\n', '{"event": "stop"}'
    assert served_as_text(obs.appends("line"), first, first + line, line=line) == "observed"
    assert served_as_text(obs.appends("line"), first, line, line=line) == "not_observed"
