"""`verify` tells checks that work from checks that cannot fail."""

import time

import pytest

import otel_agent_obs as obs
from tests.support import internals
from tests.support.sandboxes import Shop, call

ORDER = obs.read_tool("get_order", "order_id")
CANCEL = call("cancel_order", order_id="A1", reason="late")
OTHER = call("cancel_order", order_id="A2", reason="broken")
READS = ["get_*", "list_*"]


def cancelling(expect, read=ORDER, **options):
    check = obs.check("order", read=read, expect=expect, **options)
    return obs.ToolChecks({"cancel_order": check}, read_only=READS)


def test_a_good_check_catches_everything_and_refusals_are_no_faults(workbench):
    found = workbench.verify(CANCEL, OTHER, checks=cancelling(obs.has("reason")))["cancel_order"]
    assert (found["problems"], found["unseen"]) == ([], [])
    assert (found["right"], found["dropped"]) == (
        {"total": 2, "observed": 2},
        {"total": 2, "caught": 2},
    )
    # In each example: another order, and two other reasons. No order is named XxA1.
    assert found["wrong"] == {"total": 6, "caught": 6}


@pytest.mark.parametrize(
    ("checks", "problems"),
    [
        (cancelling(obs.has(status="cancelled")), ["false_observed"]),
        (cancelling(obs.has(status="canceled")), ["false_alarm"]),
        (cancelling(obs.has(status="cancelled"), sure=False), []),
        (cancelling(obs.reflects(), obs.read_tool("get_wallet")), ["missed_drop"]),
        (cancelling(obs.has("reason"), declined=lambda result: True), ["false_alarm"]),
        (cancelling(lambda order: True, baseline=False), ["false_observed", "missed_drop"]),
    ],
)
def test_each_problem_is_named(workbench, checks, problems):
    assert workbench.verify(CANCEL, checks=checks)["cancel_order"]["problems"] == problems


def test_a_double_that_only_another_read_shows_is_a_wrong_write(workbench):
    class Refunding(Shop):
        def cancel_order(self, order_id: str, reason: str):
            self.get_order(order_id)["reason"] = reason
            self.balance += 5

    workbench.use(Refunding)
    found = workbench.verify(CANCEL, checks=cancelling(obs.has("reason")))["cancel_order"]
    assert found["details"] == {"false_observed": "in 'run 1', a doubled call was observed"}


def test_a_plain_read_counts_though_no_tool_shows_the_state(workbench):
    shops = []

    class Remembered(Shop):
        def __init__(self):
            super().__init__()
            shops.append(self)

    async def order(order_id):
        return shops[-1].orders[order_id]

    workbench.use(Remembered)
    check = obs.check("order", read=order, expect=obs.has(status="cancelled"))
    found = workbench.verify(CANCEL, checks=obs.ToolChecks({"cancel_order": check}))
    assert found["cancel_order"]["unseen"] == ["a wrong reason"]


def test_a_clock_of_whole_seconds_is_no_difference(workbench, monkeypatch):
    class Stamping(Shop):
        def cancel_order(self, order_id: str, reason: str):
            time.sleep(0.1)
            self.get_order(order_id).update(reason=reason, note=f"Cancelled at {int(time.time())}")

    internals.override(monkeypatch, trial_pause=1)
    workbench.use(Stamping)
    assert not workbench.verify(CANCEL, checks=cancelling(obs.has("reason")))["cancel_order"][
        "unseen"
    ]


def test_a_trial_reaches_no_gate_no_store_no_callback_and_no_trace(workbench, summary, tmp_path):
    paged, store = [], obs.Store(f"sqlite:///{tmp_path}/store.db")
    check = obs.check(
        "order",
        read=lambda: {"reason": None},
        expect=obs.has("reason"),
        otherwise=lambda result, verdict: paged.append(verdict),
        within=60,
        store=store,
    )
    gate = obs.Gate(guards=[lambda request: obs.Deny("closed")])
    checks = obs.ToolChecks({"cancel_order": check}, gate=gate, read_only=READS)
    assert workbench.verify(CANCEL, checks=checks)["cancel_order"]["problems"] == ["false_alarm"]
    assert (paged, summary.all(""), obs.recheck(store)) == ([], [], [])
    store.close()


def test_the_table_shows_at_once_which_tools_are_safe(workbench):
    wallet = obs.read_tool("get_wallet").then(lambda wallet: wallet["balance"])
    workbench.module.checks = obs.ToolChecks(
        {
            "cancel_order": obs.check("order", read=ORDER, expect=obs.has("reason")),
            "delete_order": obs.check("order", read=ORDER, expect=None),
            "extend_note": obs.check("order", read=ORDER, expect=obs.reflects()),
            "top_up": obs.check("wallet", read=wallet, expect=lambda now, before: now > before),
        },
        read_only=READS,
    )
    examples = [
        CANCEL,
        call("cancel_order", order_id="A9", reason="late"),
        call("extend_note", order_id="A1", text="Hi"),
        call("top_up", amount=5),
        call("open_ticket", title="Help"),
    ]
    result = workbench.run("verify", "under_test:checks", examples=examples)
    assert (result.code, result.out.splitlines()) == (
        1,
        [
            "tool          result            right: observed  dropped: caught  wrong: caught",
            "cancel_order  ✓ catches all              1 of 1           1 of 1         1 of 1",
            "    not replayed: in 'run 2', it failed: LookupError: Order A9 does not exist",
            "delete_order  - no example",
            "extend_note   ~ catches some             0 of 1           1 of 1         0 of 2",
            "    passed unseen: a doubled call, a wrong text",
            "open_ticket   - unchecked",
            "top_up        ✗ false observed           1 of 1           1 of 1         0 of 2",
            "    false observed: in 'run 4', a doubled call was observed",
            "    passed unseen: a doubled call, a wrong amount",
        ],
    )
    assert "the sandbox must reach nothing real" in result.err.splitlines()[0]


def test_checks_for_tools_that_the_sandbox_lacks_are_refused(workbench):
    workbench.module.checks = cancelling(obs.has("reason"), obs.read_tool("get_orders"))
    result = workbench.run("verify", "under_test:checks", examples=[CANCEL])
    assert result.code == 2
    assert "'get_orders' (did you mean 'get_order'?)" in result.err


def test_many_examples_with_many_arguments_stay_within_sixty_resets(workbench):
    class Form:
        fields = None

        def get_form(self):
            return self.fields

        def fill(self, fields: dict):
            self.fields = fields

    workbench.use(Form)
    examples = [call("fill", fields={f"f{k}": f"v{n}" for k in range(50)}) for n in range(30)]
    workbench.learn(*examples)
    assert 40 < len(workbench.module.sandbox.opened) <= 60
    workbench.use(Form)
    assert workbench.verify(*examples)["fill"]["right"]["total"] == 5
    assert 40 < len(workbench.module.sandbox.opened) <= 60
