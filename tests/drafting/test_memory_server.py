"""`learn`, and then `verify`, on the reference memory server."""

import json
from pathlib import Path

from tests.support import mcp_servers
from tests.support.sandboxes import call, learned_and_verified


def person(name):
    return {"name": name, "entityType": "person", "observations": []}


def example(*names):
    relations = [{"from": "Ada", "to": name, "relationType": "knows"} for name in names]
    facts = [{"entityName": name, "contents": ["likes tea"]} for name in names]
    return [
        call("create_entities", entities=[person(name) for name in names]),
        call("create_relations", relations=relations),
        call("add_observations", observations=facts),
        call("delete_relations", relations=relations),
        call("delete_entities", entityNames=list(names)),
    ]


def test_checks_learned_from_single_items_hold_for_batches(tmp_path):
    (graph := tmp_path / "graph").mkdir()
    (graph / "memory.jsonl").write_text(json.dumps({"type": "entity"} | person("Ada")))
    server = mcp_servers.memory(Path("{fixture}"))
    assert learned_and_verified(
        tmp_path, graph, server, [example("Bob")], [example("Di", "Cy")]
    ) == {
        "create_entities": 2,
        "create_relations": 2,
        "add_observations": 0,
        "delete_relations": 2,
        "delete_entities": 2,
    }
