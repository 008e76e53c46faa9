"""The digests that stand for content in a span. They are keyed, so that nobody can test a guess."""

import hmac

PREFIX = "sha256:"


class DigestKey:
    def __init__(self, key: bytes) -> None:
        self._keyed = hmac.new(key, digestmod="sha256")
        # Tells a reader which digests can be compared with each other.
        self.id = self.digest(b"key id").removeprefix(PREFIX)[:16]

    def digest(self, data: bytes) -> str:
        hasher = self._keyed.copy()  # Quicker than keying a new one.
        hasher.update(data)
        return PREFIX + hasher.hexdigest()

    def hasher(self) -> hmac.HMAC:
        """For data that comes in parts."""
        return self._keyed.copy()
