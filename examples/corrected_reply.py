"""A reply that the evidence contradicts goes back to the model before the customer sees it.

    python examples/corrected_reply.py

The model is scripted, so no key is needed. The trace goes to corrected_reply.jsonl.
"""

import otel_agent_obs as obs

orders = {"A-1": {"status": "paid"}}


@obs.tool
@obs.check("order", read=lambda order_id: orders[order_id], expect=obs.has(status="refunded"))
def refund(order_id: str) -> str:
    return "ok"  # The payment provider says so, and does nothing.


@obs.model("scripted", provider="script")
def model(messages: list[dict]) -> str:
    if messages[-1]["role"] == "tool":
        return "Good news! I have refunded order A-1."
    return "I asked for the refund of order A-1, but cannot see it yet. A colleague will check."


@obs.agent
def support(question: str) -> str:
    messages = [{"role": "user", "content": question}, {"role": "tool", "content": refund("A-1")}]
    for _ in range(2):
        reply = model(messages)
        verdicts = obs.check_reply(reply, actions=["refund"])
        if not verdicts:
            return reply
        objections = " ".join(map(str, verdicts))
        print(f"Held back: {reply}\nBecause:   {objections}")
        messages.append({"role": "assistant", "content": reply})
        messages.append({"role": "system", "content": f"{objections} Write your reply again."})
    return "I could not confirm the refund. A colleague will write to you."


if __name__ == "__main__":
    obs.configure("support", file="corrected_reply.jsonl")
    print("Sent:     ", support("Please refund order A-1."))
