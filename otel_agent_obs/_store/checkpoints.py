"""A state machine's row in the store."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from otel_agent_obs._store.database import Database
from otel_agent_obs._store.dialects import StoreError

# Inside a visit, between two, or after the visit to a state that leads nowhere.
Status = Literal["visiting", "between", "finished"]


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    state: str
    status: Status
    visits: dict[str, int]
    data: dict[str, Any]


class Checkpoints:
    def __init__(self, database: Database, machine: str, key: str) -> None:
        self._database = database
        self._machine = machine
        self._key = key
        self._revision = 0

    def load(self) -> Checkpoint | None:
        with self._database.transaction(write=False) as transaction:
            rows = transaction.run(
                "SELECT * FROM agent_obs_checkpoints WHERE machine = ? AND machine_key = ?",
                *(self._machine, self._key),
            )
        if not rows:
            return None
        (row,) = rows
        self._revision = row["revision"]
        visits, data = json.loads(row["visits"]), json.loads(row["data"])
        return Checkpoint(state=row["state"], status=row["status"], visits=visits, data=data)

    def save(self, checkpoint: Checkpoint) -> None:
        """Replace the checkpoint that was last loaded or saved here, and no other."""
        changing = {
            "revision": self._revision + 1,
            "state": checkpoint.state,
            "status": checkpoint.status,
            "visits": json.dumps(checkpoint.visits),
            "data": _as_json(checkpoint.data),
        }
        changes = ", ".join(f"{name} = excluded.{name}" for name in (*changing, "updated_at"))
        with self._database.transaction() as transaction:
            saved = transaction.insert(
                "agent_obs_checkpoints",
                {"machine": self._machine, "machine_key": self._key, "updated_at": transaction.now}
                | changing,
                f"ON CONFLICT (machine, machine_key) DO UPDATE SET {changes} "
                "WHERE agent_obs_checkpoints.revision = excluded.revision - 1 RETURNING revision",
            )
        if not saved:
            raise StoreError(
                f"Another {self._machine!r} machine with the same key has moved on since this one "
                "was loaded: make a new StateMachine to continue from there."
            )
        self._revision += 1


def _as_json(data: dict[str, Any]) -> str:
    """JSON that loads as what was saved. A tuple or an int key would come back as another thing."""
    if not isinstance(data, dict):
        raise TypeError(f"machine.data must be a dict, not a {type(data).__name__}")
    for name, value in data.items():
        try:
            survives = json.loads(json.dumps({name: value}, allow_nan=False)) == {name: value}
        except (TypeError, ValueError):
            survives = False
        if not survives:
            raise TypeError(
                f"machine.data[{name!r}] would not survive a restart: keep to strings, finite "
                "numbers, booleans, None, lists, and dicts with string keys"
            )
    return json.dumps(data)
