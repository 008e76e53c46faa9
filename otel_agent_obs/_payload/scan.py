"""Finds text that is almost surely a secret. It only reports: a guess must not rewrite evidence."""

import re
from collections.abc import Iterable

from otel_agent_obs._payload.cutting import ATTRIBUTE_BYTES

_START = r"(?:\b|(?<=\\[nrt]))"  # of a word, also after an escaped line break in JSON
_MODEL_KEY = r"sk-(?:(?:ant|proj|svcacct)-[\w-]{20}|[A-Za-z0-9]{32})"

# A search for one character is many times as fast as one for a word, and that as one for a pattern.
# So each pattern has its rarest character and a literal. Bounded repeats keep the time linear.
_PATTERNS = [
    (rare, literal, re.compile(pattern), f"possible_secret:{kind}")
    for kind, rare, literal, pattern in [
        ("aws_access_key", "I", "IA", _START + r"A[KS]IA[A-Z0-9]{16}\b"),
        ("github_token", "_", "gh", r"gh[pousr]_[A-Za-z0-9]{36}"),
        ("github_token", "_", "github_pat_", r"github_pat_\w{40}"),
        ("google_api_key", "z", "AIza", r"AIza[\w-]{35}"),
        ("jwt", "J", ".eyJ", r"[\w-]{8}\.eyJ[\w-]{8,4096}+\.[\w-]{16}"),
        ("model_api_key", "-", "sk-", _START + _MODEL_KEY),
        ("private_key", "V", "PRIVATE KEY", r"-----BEGIN [A-Z ]{0,16}PRIVATE KEY"),
        ("slack_token", "x", "xox", r"xox[abprs]-\d[\w-]{16}"),
        ("stripe_key", "_", "k_live_", r"[rs]k_live_[A-Za-z0-9]{20}"),
        ("url_password", "@", "://", r"""://[^\s/:@"]{0,64}+:[^\s/@"*]{1,128}+@"""),
    ]
]


def scan(texts: Iterable[str]) -> set[str]:
    """Warnings for the kinds of secret in as much of each text as one attribute can hold."""
    warnings = set()
    for whole in texts:
        text = whole[:ATTRIBUTE_BYTES]
        for rare, literal, pattern, warning in _PATTERNS:
            if rare in text and literal in text and pattern.search(text):
                warnings.add(warning)
    return warnings
