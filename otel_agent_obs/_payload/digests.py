"""The digests that stand for content in a span. They are keyed, so that nobody can test a guess."""

import hmac

PREFIX = "sha256:"


class DigestKey:
    def __init__(self, key: bytes) -> None:
        self._key = key
        # Tells a reader which digests can be compared with each other.
        self.id = self.digest(b"key id").removeprefix(PREFIX)[:16]

    def digest(self, data: bytes) -> str:
        return PREFIX + hmac.digest(self._key, data, "sha256").hex()

    def hasher(self) -> hmac.HMAC:
        """For data that comes in parts."""
        return hmac.new(self._key, digestmod="sha256")
