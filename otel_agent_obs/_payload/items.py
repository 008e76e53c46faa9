"""A generator's items as one JSON array, in memory that does not grow with their number."""

from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._payload.cutting import ATTRIBUTE_BYTES, CUT_MARK
from otel_agent_obs._payload.digests import PREFIX, DigestKey
from otel_agent_obs._payload.masking import conceal
from otel_agent_obs._payload.policy import Policy
from otel_agent_obs._payload.secrets import Secrets


class Items:
    """The digest and size of the whole array and, with `keep`, its first items."""

    def __init__(self, key: DigestKey, *, keep: bool) -> None:
        self.size = 1
        self._hash = key.hasher()
        self._room = ATTRIBUTE_BYTES if keep else 0
        self._kept: list[bytes] = []
        self._count = 0
        self._given: frozenset[str] | None = None  # the input's secrets

    def add(self, item: object, policy: Policy, secrets: Secrets) -> None:
        """What is masked in the item joins `secrets` only if the item is kept."""
        if self._given is None:
            self._given = frozenset(secrets)
        own = Secrets(self._given)
        digested, shown = conceal(item, policy, own)
        self._hash.update(b"," if self._count else b"[")
        self._hash.update(digested)
        self.size += len(digested) + 1
        self._count += 1
        if self._room > 0:
            self._room -= len(shown) + 1
            self._kept.append(shown)
            secrets |= own

    def digest(self) -> str:
        whole = self._hash.copy()
        whole.update(b"]")
        return PREFIX + whole.hexdigest()

    def shown(self) -> bytes:
        mark = [encode(CUT_MARK)] if len(self._kept) < self._count else []
        return b"[" + b",".join(self._kept + mark) + b"]"
