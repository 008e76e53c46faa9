"""`learn` prints checks that hold on calls that it has not seen, and never give a false ✓."""

import contextlib
import json

import pytest

import otel_agent_obs as obs
from tests.support.sandboxes import Shop, assert_passes_ruff, call


def shop_examples(order, word, amount):
    opened = call("open_ticket", title=f"{word} parcel", result={"id": "0f1e"})
    return [
        call("cancel_order", order_id=order, reason=word),
        call("delete_order", order_id=order),
        call("extend_note", order_id=order, text=word),
        call("top_up", amount=amount),
        [opened, call("close_ticket", ticket_id="0f1e")],
    ]


SEEN = [*shop_examples("A1", "late", 5), *shop_examples("A2", "broken", 2.5)]


def outcome(workbench, tools, name, /, **arguments):
    """The statuses of the verdicts on one call, under the learned checks."""
    with obs.agent("test"):
        workbench.module.checks.call(name, arguments, lambda n, a: getattr(tools, n)(**a))
        return [verdict.status for verdict in obs.verdicts()]


def test_learned_checks_observe_unseen_calls_and_catch_their_faults(workbench, caplog):
    source = workbench.learn(*SEEN)
    assert not caplog.records
    assert_passes_ruff(source)
    assert not [word for word in ("A1", "A2", "late", "broken", "100.1") if word in source]
    for tool, found in workbench.verify(*shop_examples("A3", "lost", 0.2)).items():
        assert (found["right"]["observed"], found["dropped"]["caught"]) == (1, 1), tool
        assert (found["problems"], found["unseen"]) == ([], []), tool


def test_the_module_reads_as_a_person_would_write_it(workbench):
    source = workbench.learn(SEEN[0], SEEN[5])
    assert_passes_ruff(source, formatted=True)
    assert 'READS = ["get_order", "get_wallet", "list_tickets"]' in source
    assert 'declined = says("Order.*is cancelled already")' in source
    assert (
        """
        # From 2 examples. verify: 2 observed; caught 2 of 2 dropped, 6 of 6 wrong.
        "cancel_order": [
            obs.check(
                "order",
                read=obs.read_tool("get_order", "order_id"),
                expect=obs.has("reason"),
                sure=obs.has(status="cancelled"),
                declined=declined,
            ),
"""
        in source
    )


def test_a_side_effect_in_another_read_gets_a_check_of_its_own(workbench):
    class Steady(Shop):
        def get_wallet(self):
            return {"balance": self.balance}

    class Stingy(Steady):
        def cancel_order(self, order_id, reason):
            self.orders[order_id].update(status="cancelled", reason=reason)

    for tools in Steady, Shop:
        workbench.use(tools)
        workbench.learn(SEEN[0], SEEN[5])
        statuses = outcome(workbench, Stingy(), "cancel_order", order_id="A3", reason="lost")
        assert sorted(statuses) == ["needs_evidence", "observed"]


def test_an_empty_commit_is_an_alarm_though_the_log_grows(workbench):
    class Repository:
        def __init__(self, staged=("tax.py",)):
            self.log, self.staged = [{"message": "Start"}], list(staged)

        def get_log(self):
            return self.log

        def get_status(self):
            return {"staged": self.staged}

        def commit(self, message: str):
            self.log, self.staged = [*self.log, {"message": message}], []

    workbench.use(Repository)
    workbench.learn(call("commit", message="Fix tax"))
    assert outcome(workbench, Repository(["a.py"]), "commit", message="A") == ["observed"] * 2
    assert "needs_evidence" in outcome(workbench, Repository([]), "commit", message="A")


def test_a_refusal_is_declined_but_a_time_out_is_an_alarm(workbench):
    class Slow(Shop):
        def cancel_order(self, order_id, reason):
            return {"error": "The request timed out"}

    workbench.learn(SEEN[0])
    shop = Shop()
    shop.cancel_order("A3", "lost")
    assert outcome(workbench, shop, "cancel_order", order_id="A3", reason="again") == []
    assert "needs_evidence" in outcome(workbench, Slow(), "cancel_order", order_id="A3", reason="x")
    workbench.learn(SEEN[0], options=["--declined", "timed out"])
    assert outcome(workbench, Slow(), "cancel_order", order_id="A3", reason="x") == []


def test_an_outage_is_no_evidence_of_a_deletion(workbench):
    class Failing(Shop):
        def delete_order(self, order_id):
            self.get_order = lambda order_id: {}["API key does not exist"]

    workbench.learn(SEEN[1])
    assert outcome(workbench, Failing(), "delete_order", order_id="A3") == ["needs_evidence"]


def test_an_optional_argument_that_no_example_had_gets_no_tick(workbench):
    workbench.learn(call("open_ticket", title="Help"))
    assert outcome(workbench, Shop(), "open_ticket", title="Hi") == ["observed"]
    assert outcome(workbench, Shop(), "open_ticket", title="Hi", assignee="ann") == []


class Desk:
    def __init__(self):
        self.cards, self.log, self.tags = {}, "", ["m"]
        self.profile = {"name": "Ann", "priority": 1, "version": 1}

    def get_card(self, card_id: int):
        return self.cards.get(card_id) or {"error": f"Card {card_id} not found"}

    def get_log(self):
        return self.log

    def get_profile(self):
        return self.profile

    def get_tags(self):
        return {"tags": sorted(self.tags)}

    def make_card(self, title: str):
        self.cards[len(self.cards) + 1] = {"title": title}
        return json.dumps({"id": len(self.cards)})

    def scramble(self):
        self.log += "x"

    def rename(self, name: str, priority: int):
        self.profile["name"] = name

    def shout(self, name: str):
        self.profile["name"] = name.upper()

    def add_tags(self, tags: list):
        self.tags = list({*self.tags, *tags})

    def record(self, text: str):
        self.log += f"Said: {text}\n"


@pytest.mark.parametrize(
    ("example", "why"),
    [
        (call("make_card", title="Plan"), "only the tool's own result says where to look"),
        (call("scramble"), "the read shows only that something changed"),
        (call("rename", name="Bob", priority=5), "no read shows priority"),
    ],
)
def test_there_is_no_tick_without_proof_and_the_comment_says_why(workbench, example, why):
    workbench.use(Desk)
    comments = " ".join(workbench.learn(example).replace("# ", "").split())
    assert f"Never observed, since {why}." in comments
    assert ("The field priority did not follow" in comments) == (example["name"] == "rename")
    [found] = workbench.verify(example).values()
    assert (found["problems"], found["right"]["observed"], found["dropped"]["caught"]) == ([], 0, 1)


@pytest.mark.parametrize(
    ("seen", "unseen"),
    [
        (call("shout", name="BOB"), call("shout", name="Cy")),
        (
            call("add_tags", tags=["x"]),
            [call("add_tags", tags=["z"]), call("add_tags", tags=["b", "a"])],
        ),
        (call("record", text="hello"), [call("record", text="hi"), call("record", text="hi")]),
    ],
)
def test_one_example_that_hides_a_tools_habit_causes_no_false_alarm(workbench, seen, unseen):
    workbench.use(Desk)
    workbench.learn(seen)
    [found] = workbench.verify(unseen).values()
    assert not found["problems"]
    assert found["right"]["observed"] == found["right"]["total"] > 0


def test_a_list_that_starts_empty_is_not_taken_to_be_replaced(workbench):
    class Empty(Desk):
        def __init__(self):
            super().__init__()
            self.tags = []

    workbench.use(Empty)
    workbench.learn(call("add_tags", tags=["x"]))
    assert outcome(workbench, Desk(), "add_tags", tags=["y"]) == ["observed"]


class Mailbox:
    def __init__(self):
        self.mail, self.queue, self.views = [{"text": "Hi", "seen": False}], [3, 2, 1], 0

    def get_all(self):
        return self.mail

    def get_next(self):
        return self.queue.pop() if self.queue else None

    def get_views(self):
        return self.views

    def get_page(self):
        self.views += 1

    def fetch_inbox(self):
        for mail in self.mail:
            mail["seen"] = True

    def send(self, text: str):
        self.mail.append({"text": text, "seen": True})


def test_a_read_that_moves_a_read_is_dropped(workbench):
    workbench.use(Mailbox)
    source = workbench.learn(call("send", text="Yo"))
    assert workbench.module.READS == ["get_all", "get_views"]
    assert 'read=obs.read_tool("get_all")' in source


def test_reads_can_be_named(workbench):
    class Odd:
        value = 0

        def tally(self):
            return {"value": self.value}

        def put(self, value: int):
            self.value = value

    workbench.use(Odd)
    failed = workbench.run("learn", examples=[call("put", value=4)])
    assert (failed.code, failed.out) == (2, "")
    assert "use --reads" in failed.err
    assert 'obs.has("value")' in workbench.learn(call("put", value=4), options=["--reads", "tal*"])
    assert "matches none" in workbench.run("learn", "--reads", "x*", examples=[SEEN[0]]).err


def test_a_servers_names_stay_text(workbench):
    bad = '"\n""")\nimport sys; sys.exit(3) # \u202e{0}\\'
    read, write, key, field = f"get_{bad}", f"set_{bad}", f"key{bad}", "class"
    tools = [
        {"name": name, "description": bad, "inputSchema": {"required": required}}
        for name, required in [(read, [key]), (write, [key, "value"])]
    ]

    @contextlib.contextmanager
    def sandbox(example):
        things = {"a": {field: "old", bad: 1}}

        def run(name, arguments):
            if arguments[key] not in things:
                return {"error": f"no such thing {bad}"}
            if name == write:
                things[arguments[key]] = {field: arguments["value"], bad: 2}
            return things[arguments[key]]

        yield tools, run

    workbench.use(sandbox)
    example = {"name": write, "arguments": {key: "a", "value": bad}}
    source = workbench.learn(example, options=["--reads", "get_*"])
    assert source.isascii()
    assert_passes_ruff(source)
    assert workbench.verify(example)[write]["right"]["observed"] == 1
