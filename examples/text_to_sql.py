"""A text-to-SQL agent on LangChain's own SQL toolkit, where one tool both reads and writes.

The model spells a name in the wrong case, so its UPDATE matches no row. The toolkit answers just as
it does after a write that worked. The check tells the model, which looks the name up and mends it.

    pip install 'otel-agent-obs[sql]' langchain langchain-community
    python examples/text_to_sql.py

The model is scripted, so no key is needed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import langsmith
from langchain.agents import create_agent
from langchain_community.agent_toolkits import SQLDatabaseToolkit
from langchain_community.utilities import SQLDatabase
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

import otel_agent_obs as obs
from otel_agent_obs.integrations.langchain import middleware

CANCEL = "UPDATE orders SET status = 'cancelled' WHERE customer = '{}'"


class ScriptedModel(BaseChatModel):
    """Stands in for a language model. Like a real one, it takes an empty answer for success."""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, **options):
        results = [message.text for message in messages if isinstance(message, ToolMessage)]
        if results:
            print(f"  the model is told: {results[-1].strip()!r}")
        return ChatResult(generations=[ChatGeneration(message=self.move(results))])

    def move(self, results):
        def call(tool, **arguments):
            print(tool, *arguments.values())
            return AIMessage(
                "", tool_calls=[{"name": tool, "args": arguments, "id": f"{len(results)}"}]
            )

        match results:
            case []:
                return call("sql_db_list_tables")
            case [_]:
                return call("sql_db_query", query=CANCEL.format("bob"))
            case [_, answer] if answer:
                return call("sql_db_query", query="SELECT DISTINCT customer FROM orders")
            case [_, _, _]:
                return call("sql_db_query", query=CANCEL.format("Bob"))
        return AIMessage("Bob's order is cancelled.")


def is_error(result):
    """The toolkit reports a refused statement as text."""
    return result.startswith("Error:")


if __name__ == "__main__":
    folder = Path(tempfile.mkdtemp(prefix="text-to-sql-"))
    url = f"sqlite:///{folder / 'shop.db'}"
    setup = SQLDatabase.from_uri(url)
    setup.run("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, status TEXT)")
    setup.run("INSERT INTO orders VALUES (1, 'Ann', 'paid'), (2, 'Bob', 'paid')")
    langsmith.configure(enabled=False)  # No upload to LangSmith, whatever the environment says.
    obs.configure("text-to-sql", file=folder / "traces.jsonl")

    checks = obs.ToolChecks(
        {"sql_db_query": obs.sql_check(url, declined=is_error)},  # This is the whole check.
        read_only=["sql_db_*"],
        tell=True,
    )
    model, database = ScriptedModel(), SQLDatabase.from_uri(url)
    toolkit = SQLDatabaseToolkit(db=database, llm=model)
    agent = create_agent(model, toolkit.get_tools(), middleware=[middleware(checks)])
    with obs.agent("analyst"):
        agent.invoke({"messages": [("user", "Cancel bob's order.")]})

    status = database.run("SELECT status FROM orders WHERE id = 2")
    print("Order 2 is now:", status, flush=True)
    obs.flush()
    subprocess.run([sys.executable, "-m", "otel_agent_obs", "show", folder / "traces.jsonl"])
