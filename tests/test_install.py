"""The package as a user gets it: from a wheel or a git URL, with no extra, away from the source."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
VERDICTS = ["✓ observed", "✗ not_observed", "? needs_evidence", "⊘ blocked"]


def run(*command, cwd):
    hidden = ("GIT_", "OTEL_", "PYTHONPATH")
    env = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree, so that changes not yet committed are tested too."""
    if shutil.which("git") is None:
        pytest.skip("git is missing: put it on PATH")
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={folder / 'store'}", "-c", "user.name=test", "-c", "user.email="]
    run(*git, "init", "--bare", cwd=folder)
    run(*git, f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
    run(*git, f"--work-tree={ROOT}", "commit", "--no-gpg-sign", "--message=Snapshot", cwd=ROOT)
    run("git", "clone", "store", "clone", cwd=folder)
    return folder / "clone"


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built by way of the source distribution, which proves that one too."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, repository, cwd=folder)
    [path] = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, repository, wheel, tmp_path_factory):
    """The bin folder of a new environment that holds the package and its dependencies alone."""
    folder = tmp_path_factory.mktemp("environment")
    source = wheel if request.param == "wheel" else f"git+{repository.as_uri()}"
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder]
    run(*pip, "install", "--no-compile", source, cwd=folder)
    return folder / "bin"


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    files = (path for path in (ROOT / "otel_agent_obs").rglob("*") if path.is_file())
    expected = {path.relative_to(ROOT).as_posix() for path in files if path.suffix != ".pyc"}
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}

    assert packed == expected
    assert "otel_agent_obs/py.typed" in packed


@pytest.mark.parametrize("command", ["otel-agent-obs", "python -m otel_agent_obs"])
def test_the_demo_runs(programs, command, tmp_path):
    program, *arguments = command.split()

    printed = run(programs / program, *arguments, "demo", cwd=tmp_path)

    assert [verdict for verdict in VERDICTS if verdict in printed] == VERDICTS


def test_a_recorded_trace_becomes_a_report(programs, tmp_path):
    script = (
        "import otel_agent_obs as obs\n"
        "obs.configure('shop', file='trace.jsonl')\n"
        "with obs.agent('installed'): pass\n"
    )

    run(programs / "python", "-c", script, cwd=tmp_path)
    run(programs / "otel-agent-obs", "report", "trace.jsonl", "-o", "report.html", cwd=tmp_path)

    assert "invoke_agent installed" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("extra", "use"),
    [
        ("browser", "import otel_agent_obs.browser; obs.browser.observe_page(None)"),
        ("sql", "obs.sql_check('sqlite:///shop.db')"),
        ("postgres", "obs.Store('postgresql:///shop?host=' + os.getcwd())"),
    ],
)
def test_a_feature_that_needs_an_extra_names_it(programs, extra, use, tmp_path):
    script = (
        f"import os, otel_agent_obs as obs\ntry: {use}\nexcept ImportError as error: print(error)\n"
    )

    assert f"[{extra}]" in run(programs / "python", "-c", script, cwd=tmp_path)


def test_every_public_name_loads_with_no_extra(programs, tmp_path):
    script = "import otel_agent_obs as obs; print(len([getattr(obs, n) for n in obs.__all__]))"

    assert int(run(programs / "python", "-c", script, cwd=tmp_path)) > 0


def test_the_package_loads_no_framework_although_they_are_installed(tmp_path):
    script = (
        "import sys, otel_agent_obs as obs\n"
        "[getattr(obs, name) for name in obs.__all__]\n"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    optional = (
        "agents httpx langchain langgraph mcp playwright psycopg pydantic_ai sqlalchemy sqlglot"
    )

    assert set(run(sys.executable, "-c", script, cwd=tmp_path).split()).isdisjoint(optional.split())
