"""A coding agent says that the tests pass and that it committed. Both are read back.

    python examples/coding_agent.py

The repository and the test runs are real, in a temporary folder, and need git. The model is
scripted, so no key is needed. The trace goes to coding_agent.jsonl.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import otel_agent_obs as obs

TEST = """\
import unittest

from calc import add


class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)
"""


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def create(cls, folder: Path) -> "Repository":
        """A project with one commit, and a test that fails."""
        repository = cls(folder)
        (folder / "calc.py").write_text("def add(a, b):\n    return a - b\n")
        (folder / "test_calc.py").write_text(TEST)
        repository.git("init")
        repository.git("config", "user.name", "Coding agent")
        repository.git("config", "user.email", "agent@example.com")
        repository.git("config", "commit.gpgsign", "false")
        repository.git("add", ".")
        repository.git("commit", "--message", "Add a calculator")
        return repository

    def git(self, *arguments: str) -> str:
        return subprocess.check_output(
            ["git", *arguments], cwd=self.folder, text=True, stderr=subprocess.STDOUT
        )

    def tests_are_green(self) -> bool:
        command = [sys.executable, "-B", "-m", "unittest"]
        return subprocess.run(command, cwd=self.folder, capture_output=True).returncode == 0

    def is_committed(self) -> bool:
        """Whether there is a commit after the first, and no change is left out of it."""
        commits = int(self.git("rev-list", "--count", "HEAD"))
        return commits > 1 and not self.git("status", "--porcelain")

    @obs.tool
    @obs.check(
        "file",
        read=lambda self, path: (self.folder / path).read_text(),
        expect=lambda state, content: state == content,
    )
    def write_file(self, path: str, content: str) -> None:
        (self.folder / path).write_text(content)

    @obs.tool
    @obs.check("repository", read=lambda self: self.is_committed(), expect=True)
    def commit(self, message: str) -> None:
        self.git("commit", "--all", "--message", message)


CLAIM = "The tests pass, and I committed the fix."
# First a wrong fix, then the right one with no commit, and at last the commit.
SCRIPT = [
    {"tool": "write_file", "path": "calc.py", "content": "def add(a, b):\n    return a * b\n"},
    {"reply": CLAIM},
    {"tool": "write_file", "path": "calc.py", "content": "def add(a, b):\n    return a + b\n"},
    {"reply": CLAIM},
    {"tool": "commit", "message": "Make add() add"},
    {"reply": CLAIM},
]


@obs.model("scripted", provider="script")
def model(messages: list[dict]) -> dict:
    return dict(SCRIPT[sum(message["role"] == "assistant" for message in messages)])


@obs.agent(ignore=["repository"])
def coder(repository: Repository, task: str) -> str:
    tools = {"write_file": repository.write_file, "commit": repository.commit}
    facts = {r"tests? pass": repository.tests_are_green, r"committed": repository.is_committed}
    messages = [{"role": "user", "content": task}]
    for _ in range(10):
        answer = model(messages)
        messages.append({"role": "assistant", "content": str(answer)})
        if "tool" in answer:
            tools[answer.pop("tool")](**answer)
            messages.append({"role": "tool", "content": "ok"})
        elif verdicts := obs.check_reply(answer["reply"], facts=facts):
            objections = " ".join(map(str, verdicts))
            print(f"Sent back: {objections}")
            messages.append({"role": "user", "content": f"{objections} Finish the work."})
        else:
            return answer["reply"]
    return "I could not finish the task."


if __name__ == "__main__":
    obs.configure("coder", file="coding_agent.jsonl")
    with tempfile.TemporaryDirectory() as folder:
        print("Accepted: ", coder(Repository.create(Path(folder)), "Fix add()."))
