"""Checks on a prebuilt LangChain toolkit, none of whose tools can be decorated.

The toolkit's `write_file` overwrites unless it is told to append. The model means to add a line to
a list and forgets that, so the list is lost. It is told, and mends it.

    pip install langchain langchain-community
    python examples/langchain_toolkit.py

The model is scripted, so no key is needed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import langsmith
from langchain.agents import create_agent
from langchain_community.agent_toolkits import FileManagementToolkit
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

import otel_agent_obs as obs
from otel_agent_obs.integrations.langchain import middleware

checks = obs.ToolChecks(
    {
        "write_file": obs.check(
            "list",
            read=obs.read_tool("read_file", "file_path"),
            # These lists only ever grow.
            expect=lambda now, before, text: before in now and text in now,
            # The toolkit reports a failure as text.
            declined=lambda result: result.startswith("Error"),
        )
    },
    read_only=["read_file"],
    tell=True,
)


class ScriptedModel(BaseChatModel):
    """Stands in for a language model. Like a real one, it believes what a tool says."""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, **options):
        results = [message.text for message in messages if isinstance(message, ToolMessage)]
        if results:
            print(f"  the model is told: {results[-1]!r}")
        return ChatResult(generations=[ChatGeneration(message=self.move(results))])

    def move(self, results):
        def call(tool, **arguments):
            arguments = {"file_path": "shopping.txt", **arguments}
            return AIMessage(
                "", tool_calls=[{"name": tool, "args": arguments, "id": f"{len(results)}"}]
            )

        match results:
            case []:
                return call("read_file")
            case [_]:
                return call("write_file", text="milk\n")
            case [earlier, written] if "\n\n" in written:  # A verdict follows the tool's answer.
                return call("write_file", text=earlier, append=True)
        return AIMessage("Milk is on the list.")


if __name__ == "__main__":
    folder = Path(tempfile.mkdtemp(prefix="toolkit-"))
    (folder / "shopping.txt").write_text("bread\neggs\n")
    langsmith.configure(enabled=False)  # No upload to LangSmith, whatever the environment says.
    obs.configure("langchain-toolkit", file=folder / "traces.jsonl")

    toolkit = FileManagementToolkit(
        root_dir=str(folder), selected_tools=["read_file", "write_file"]
    )
    agent = create_agent(ScriptedModel(), toolkit.get_tools(), middleware=[middleware(checks)])
    with obs.agent("shopping"):
        agent.invoke({"messages": [("user", "Add milk to my shopping list.")]})

    print("The list:", *(folder / "shopping.txt").read_text().split(), flush=True)
    obs.flush()
    subprocess.run([sys.executable, "-m", "otel_agent_obs", "show", folder / "traces.jsonl"])
