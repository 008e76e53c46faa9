"""Real REST servers on loopback, with no data. Each block gives an httpx client for its API."""

import getpass
import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.jaeger import LOOPBACK, PATIENCE, free_ports, serving, url
from tests.support.programs import require

# With no update check, avatars, mail or SSH, Gitea talks to nobody but the test.
GITEA_SETTINGS = """
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = {url}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Error
"""


def client_of(base_url, **options):
    return httpx.Client(base_url=base_url, timeout=PATIENCE, trust_env=False, **options)


@contextmanager
def gitea():
    """The client is signed in as the administrator, `ann`."""
    program, [port] = require("gitea"), free_ports(1)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        settings = Path(folder, "app.ini")
        settings.write_text(
            GITEA_SETTINGS.format(
                user=getpass.getuser(), host=LOOPBACK, port=port, url=url(port), folder=folder
            )
        )
        command = [program, "--work-path", folder, "--config", settings]
        with serving([*command, "web"], ports=[port], env={"HOME": folder}):
            ann = ["--username=ann", "--email=ann@example.com", "--random-password", "--admin"]
            created = subprocess.run(
                [*command, "admin", "user", "create", *ann, "--access-token"],
                env=os.environ | {"HOME": folder},
                capture_output=True,
                text=True,
                check=True,
            )
            token = created.stdout.partition("Access token")[2].split("\n")[0].split()[-1]
            headers = {"Authorization": f"token {token}"}
            with client_of(f"{url(port)}/api/v1", headers=headers) as client:
                yield client


@contextmanager
def json_server():
    program, [port] = require("json-server"), free_ports(1)
    with tempfile.TemporaryDirectory() as folder:
        data = {"posts": [], "comments": [], "users": [], "profile": {"name": "Ann"}}
        # Given a script in place of a JSON file, it keeps the data in memory.
        Path(folder, "db.js").write_text(f"module.exports = () => ({json.dumps(data)})")
        command = [program, "db.js", "--quiet", "--host", LOOPBACK, "--port", str(port)]
        with serving(command, ports=[port], cwd=folder), client_of(url(port)) as client:
            yield client
