"""Display policies, the central rules for credentials, digests and the secret scan."""

import json

import pytest

import otel_agent_obs as obs
from tests.support.internals import digest_of
from tests.support.recording import Recording

ARGUMENTS, RESULT = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"


@pytest.fixture(params=["call", "destination"])
def show(request):
    """Shows a result under a policy that is given to the call, or to the destination."""

    def run(value, display):
        on_call = request.param == "call"
        recording = Recording(detail="transparent", display=None if on_call else display)
        obs.tool("t", display=display if on_call else None)(lambda: value)()
        return recording.content("t", RESULT)

    return run


def test_each_rule_does_what_it_says(show):
    value = {"a": "shown", "b": "masked", "c": "hidden", "d": "é" * 200, "e": "undeclared"}
    assert show(value, {"a": "show", "b": "mask", "c": "hide", "d": "preview"}) == {
        "a": "shown",
        "b": "***",
        "d": "é" * 128 + "…[cut]",
        "e": "undeclared",
    }


def test_a_name_matches_at_any_depth_and_a_path_from_the_top(show):
    value = {"rows": [{"body": "AAAA", "card": 1111}], "x": {"rows": [{"body": "BBBB"}]}}
    assert show(value, {"rows.*.body": "mask", "card": "hide"}) == {
        "rows": [{"body": "***"}],
        "x": {"rows": [{"body": "BBBB"}]},
    }


def test_the_more_specific_rule_wins(show):
    value = {"id": "AAAA", "order": {"id": "BBBB"}}
    assert show(value, {"id": "mask", "order.id": "show"}) == {"id": "***", "order": {"id": "BBBB"}}
    assert show({"a": "AAAA", "b": "BBBB"}, {"*": "mask", "a": "show"}) == {"a": "AAAA", "b": "***"}


def test_a_policy_reaches_into_json_in_strings(show):
    nested = json.dumps({"pay": {"карта": "4111"}, "n": float("nan")})
    assert json.loads(show([nested], {"pay.карта": "mask"})[0])["pay"] == {"карта": "***"}


def test_show_does_not_unmask_a_credential(show):
    assert show({"password": "hunter2"}, {"password": "show"}) == {"password": "***"}


def test_a_preview_does_not_keep_half_a_secret(show):
    value = {"card": "4111222233334444", "log": "x" * 250 + "4111222233334444"}
    assert "4111" not in show(value, {"card": "mask", "log": "preview"})["log"]


CREDENTIALS = """password PASSWD db_password clientSecret access-token X-Api-Key apiKey APIKey
    APIKEY Authorization Set-Cookie credentials aws.credential AWS_SECRET_ACCESS_KEY privateKey
    secret_key password2 PaSsWoRd""".split()  # noqa: SIM905
ORDINARY = "author max_tokens token_count key monkey sort_key secretary tokenizer".split()  # noqa: SIM905


def test_credentials_are_known_by_whole_words(transparent):
    names = CREDENTIALS + ORDINARY
    obs.tool("t")(lambda: {"deep": [{name: f"<{name}>" for name in names}]})()
    (shown,) = transparent.content("t", RESULT)["deep"]
    assert {name for name in names if shown[name] == "***"} == set(CREDENTIALS)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"a": json.dumps({"password": "hunter2"})}),
        '{"pass\\u0077ord": "hunter2"}',
        '{"user": "u", "password": "hunter2',
        json.dumps({"a": json.dumps({"password": 'x"hunter2', "b": 1})})[:-5],
        "{'password': 'hunter2', 'n': None}",
        'HTTP 401: {"credentials": {"value": "hunter2"}}',
    ],
    ids=["twice nested", "escaped", "cut", "nested and cut", "repr", "amid prose"],
)
def test_credentials_in_strings_are_masked(transparent, text):
    obs.tool("t")(lambda: text)()
    assert "***" in transparent.content("t", RESULT)
    assert b"hunter2" not in transparent.wire


def test_a_masked_argument_stays_masked_wherever_it_is_repeated(transparent):
    @obs.tool(display={"card": "mask", "pin": "hide"})
    def pay(card, pin, note, options):
        return {"text": f"{card} {pin} 1420 {options['api_key']}", str(card): card}

    pay(4111222233334444, "42", "card 4111222233334444", {"api_key": "k-123"})
    assert transparent.content("pay", RESULT) == {"text": "*** *** 1420 ***", "***": "***"}
    assert transparent.content("pay", ARGUMENTS)["note"] == "card ***"


def test_a_calls_policy_covers_its_check_and_no_other_call(transparent):
    cards = {}

    @obs.tool(display={"card": "mask"})
    @obs.check("saved", read=lambda card: cards.get(card), expect=lambda found: found is not None)
    def save(card):
        cards[card] = f"ends {card}"

    save("41112222")
    assert b"41112222" not in transparent.wire
    assert transparent.one("saved").attributes["agent_obs.action.target"] == "saved/***"
    obs.tool("other")(lambda card: None)("41112222")
    assert b"41112222" in transparent.wire


def test_a_masked_field_of_a_state_stays_out_of_its_delta(transparent):
    state = {"n": 1}
    with obs.state_change("s", state, display={"user.email": "mask"}):
        state["user"] = {"email": "a@example.com", "plan": "pro"}
    assert b"a@example.com" not in transparent.wire
    assert b"pro" in transparent.wire


def digests(recording):
    return [
        {key: value for key, value in span.attributes.items() if str(value).startswith("sha256:")}
        for span in recording.spans
    ]


def test_concealed_fields_and_credential_arguments_stay_out_of_digests(summary):
    @obs.tool(display={"card": "mask", "cvv": "hide"})
    def pay(amount, card, extra, api_key):
        return f"charged {card}"

    pay(5, "4111", {"cvv": "123"}, "k1")
    pay(5, "4222", {"cvv": "456"}, "k2")
    first, second = digests(summary)
    assert first == second
    assert first["agent_obs.input.digest"] == digest_of('{"amount":5,"extra":{}}')


# Built in pieces, so that no scanner takes this file for a leak.
SECRETS = {
    "aws_access_key": "AKIA" + "IOSFODNN7EXAMPLE",
    "github_token": "ghp_" + "a1" * 18,
    "google_api_key": "AIza" + "b" * 35,
    "jwt": "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxMjM0In0." + "c" * 43,
    "model_api_key": "sk-ant-" + "api03-" + "d" * 40,
    "private_key": "-----BEGIN RSA " + "PRIVATE KEY-----",
    "slack_token": "xoxb-" + "1234567890-abcdefghij",
    "stripe_key": "sk_live_" + "e" * 24,
    "url_password": "postgres://app:" + "hunter2@db/shop",
}


@pytest.mark.parametrize(("kind", "secret"), SECRETS.items(), ids=list(SECRETS))
def test_the_scan_warns_and_rewrites_nothing(transparent, kind, secret):
    obs.tool("t")(lambda: f"found:\n{secret} here")()
    assert transparent.one().attributes["agent_obs.warnings"] == (f"possible_secret:{kind}",)
    assert transparent.content("t", RESULT) == f"found:\n{secret} here"


@pytest.mark.parametrize(
    "text",
    [
        "risk-assessment-of-the-quarterly-figures at https://example.com:8080/a@b",
        "sha256:" + "ab" * 32,
        *(unit * 200_000 for unit in ("sk-", "aaaaaaaa.eyJ", "://a:", "\\", '"token":')),
    ],
    ids=range(7),
)
def test_ordinary_and_repetitive_text_raises_no_warning(transparent, text):
    obs.tool("t")(lambda: text)()
    assert "agent_obs.warnings" not in transparent.one().attributes


def test_masking_a_repeat_does_not_hide_a_fields_name_from_other_rules():
    recording = Recording(detail="transparent", display={"home_address": "mask"})
    result = {"client_secret": "CANARY-1", "home_address": "CANARY-2"}
    obs.tool(lambda password, token: result)("secret", "home")
    assert b"CANARY" not in recording.wire


@pytest.mark.parametrize(
    "secret", [b"CANARY", {"CANARY@example.com": 1}, json.dumps({"pin": "CANARY"})]
)
def test_a_part_of_a_masked_value_stays_masked(transparent, secret):
    obs.tool(lambda password: "rejected CANARY@example.com")(secret)
    assert b"CANARY" not in transparent.wire


def test_a_path_reaches_a_row_that_a_delta_adds(transparent):
    state = {"rows": []}
    with obs.state_change("s", state, display={"rows.*.age": "hide"}):
        state["rows"].append({"age": 47, "id": 1})
    delta = transparent.content("s", "agent_obs.state.delta")
    assert delta == {"rows": {"0": {"after": {"id": 1}}}}


def test_a_target_leaves_out_what_the_tool_hides_previews_or_ignores(transparent):
    @obs.tool(display={"age": "hide", "note": "preview"}, ignore=["dsn"])
    @obs.check("c", read=lambda user, age, note, dsn: 1, expect=1)
    def save(user, age, note, dsn):
        with obs.activity("memory", "write"):
            obs.observe("inner", read=lambda: {"age": 47}, expect=1)

    save("jo", 47, "x" * 300, "CANARY")
    assert transparent.one("evidence c").attributes["agent_obs.action.target"] == "c/jo/***/***"
    assert transparent.one("inner").attributes["agent_obs.snapshot.state"] == "{}"


def test_a_masked_value_that_locate_found_stays_out_of_the_verdicts_text(transparent):
    @obs.tool(display={"card": "mask"})
    @obs.check("c", read=lambda card: 0, expect=1, locate=dict, otherwise="raise")
    def issue():
        return {"card": "CANARY"}

    with pytest.raises(obs.Unverified, match="CANARY"):
        issue()
    assert b"CANARY" not in transparent.wire


@pytest.mark.parametrize("lazily", [False, True])
def test_thousands_of_masked_rows_are_shown_and_digested(transparent, lazily):
    rows = [{"email": f"user{n}@example.com", "id": n} for n in range(10_000)]
    tool = (lambda: (yield from rows)) if lazily else (lambda: rows)
    list(obs.tool("t", display={"email": "mask"})(tool)())
    assert transparent.content("t", RESULT)[0] == {"email": "***", "id": 0}
    rest = json.dumps([{"id": n} for n in range(10_000)], separators=(",", ":"))
    digest = transparent.one().attributes["agent_obs.output.digest"]
    assert digest == digest_of(rest)
