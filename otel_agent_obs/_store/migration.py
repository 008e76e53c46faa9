"""Brings a store that an earlier release wrote up to the present schema.

Version 1 has two layouts. Release 0.1.0 wrote the first. Release 0.2.0 added the tables
`agent_obs_tries`, whose columns now belong to `agent_obs_calls`, and `agent_obs_awaited`.
"""

import uuid

from otel_agent_obs._store import schema
from otel_agent_obs._store.records import fingerprint_of
from otel_agent_obs._store.transaction import Transaction

# Version 1 did not record where a scope came from, so that is told from its value.
_IS_SCOPED = "CASE WHEN scope IS NULL THEN 0 WHEN scope = conversation_id THEN NULL ELSE 1 END"


def from_version_1(transaction: Transaction) -> None:
    transaction.run("UPDATE agent_obs_schema SET version = 2")
    _migrate_calls(transaction)
    _migrate_approvals(transaction)
    _migrate_awaited(transaction)


def _migrate_calls(transaction: Transaction) -> None:
    transaction.define(
        "DROP INDEX agent_obs_calls_unsettled",
        "ALTER TABLE agent_obs_calls RENAME COLUMN identity TO fingerprint",
    )
    _add_columns(
        transaction,
        "agent_obs_calls",
        "is_scoped INTEGER",
        "identity_digest TEXT",
        "identity_fingerprint TEXT",
        "idempotency_key TEXT",
        "asked_for_key INTEGER",
        "baselines TEXT",
        "remember_for DOUBLE PRECISION",
        "checks INTEGER",
        "proven INTEGER NOT NULL DEFAULT 0",
        schema.LIVE_UNTIL,
    )
    if transaction.has_table("agent_obs_tries"):
        transaction.run(
            """UPDATE agent_obs_calls SET
                identity_fingerprint = NULLIF(tries.likeness, tries.identity),
                idempotency_key = tries.idempotency_key,
                asked_for_key = tries.asked_for_key,
                baselines = tries.baselines,
                remember_for = tries.remember_for,
                checks = tries.checks,
                proven = tries.proven
            FROM agent_obs_tries AS tries WHERE tries.call_id = agent_obs_calls.id"""
        )
        transaction.define("DROP TABLE agent_obs_tries")
    for call in transaction.run(
        "SELECT id FROM agent_obs_calls WHERE unsettled = 1 AND idempotency_key IS NULL"
    ):
        # The call had no key. This is the one that release 0.2.0 has given to its repeats.
        key = str(uuid.uuid5(uuid.NAMESPACE_OID, call["id"]))
        transaction.update(
            "agent_obs_calls", call["id"], {"idempotency_key": key, "baselines": "{}"}
        )
    _set_scopes(transaction, "agent_obs_calls", "live_until IS NOT NULL")
    transaction.define(*schema.CALL_INDEXES)


def _migrate_approvals(transaction: Transaction) -> None:
    table = "agent_obs_approvals"
    transaction.define(
        "DROP INDEX agent_obs_approvals_unused",
        f"ALTER TABLE {table} RENAME COLUMN identity TO fingerprint",
    )
    _add_columns(transaction, table, "is_scoped INTEGER", "run_id TEXT", "conversation_id TEXT")
    transaction.run(
        f"UPDATE {table} SET run_id = calls.run_id, conversation_id = calls.conversation_id "
        f"FROM agent_obs_calls AS calls WHERE calls.id = {table}.call_id"
    )
    # If the call that asked has been pruned, nothing says what kind of scope it had.
    _set_scopes(transaction, table, "call_id IN (SELECT id FROM agent_obs_calls)")
    transaction.define(*schema.APPROVAL_INDEXES)


def _migrate_awaited(transaction: Transaction) -> None:
    if not transaction.has_table("agent_obs_awaited"):
        transaction.define(*schema.AWAITED)
        return
    _add_columns(transaction, "agent_obs_awaited", "conversation_id TEXT")
    transaction.run(
        "UPDATE agent_obs_awaited SET conversation_id = calls.conversation_id "
        "FROM agent_obs_calls AS calls WHERE calls.id = agent_obs_awaited.call_id"
    )


def _set_scopes(transaction: Transaction, table: str, where: str) -> None:
    transaction.run(f"UPDATE {table} SET is_scoped = {_IS_SCOPED} WHERE {where}")
    # A `scope=` that gave None meant no scope at all. It now means the conversation.
    for row in transaction.run(
        f"SELECT * FROM {table} WHERE is_scoped = 0 AND conversation_id IS NOT NULL"
    ):
        fingerprint = fingerprint_of(row["tool"], row["conversation_id"], row["digest"])
        transaction.update(table, row["id"], {"fingerprint": fingerprint})


def _add_columns(transaction: Transaction, table: str, *columns: str) -> None:
    transaction.define(*(f"ALTER TABLE {table} ADD COLUMN {column}" for column in columns))
