"""Whether a run's tool calls support a claim."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from otel_agent_obs._claims.english import ToolUse
from otel_agent_obs._claims.finders import Claim
from otel_agent_obs._claims.grammar import Said
from otel_agent_obs._claims.identifiers import Written
from otel_agent_obs._scopes.run import ToolRecord

# "A-1" is not quoted by "A-17", nor 10 by "10:30" or "$10.50".
_BEFORE, _AFTER = r"(?<![A-Za-z0-9])(?<![A-Za-z0-9][-.,:/])", r"(?![A-Za-z0-9]|[-.,:/][A-Za-z0-9])"


class Contradiction(NamedTuple):
    tool: str
    reason: str
    quoted: frozenset[str]  # the arguments by which the sentence picked its calls, if it did
    stranger: str = ""  # an id or a path that the sentence names, and that no call had


class Calls:
    """The writes of one run, oldest first, found by their tool and by their arguments."""

    def __init__(
        self, calls: Sequence[ToolRecord], earlier: Collection[str], actions: Collection[str]
    ) -> None:
        self._earlier = earlier
        called = {*earlier, *(call.tool for call in calls)}
        self._has_read = not called.issubset(actions) or any(call.read_only for call in calls)
        self._written: dict[frozenset[str], Written] = {}
        self._by_tool: defaultdict[str, list[ToolRecord]] = defaultdict(list)
        self._by_value: defaultdict[str, list[tuple[int, ToolRecord]]] = defaultdict(list)
        for position, call in enumerate(call for call in calls if not call.read_only):
            self._by_tool[call.tool].append(call)
            for value in {str(value).lower() for value in call.arguments}:
                self._by_value[value].append((position, call))
        values = sorted(self._by_value, key=len, reverse=True)
        self._values = re.compile(f"{_BEFORE}(?:{'|'.join(map(re.escape, values))}){_AFTER}")
        worked = {call.tool for call in calls if not call.read_only and _has_worked(call)}
        failed = self._by_tool.keys() - worked - set(earlier)
        self.used = ToolUse({call.tool for call in calls if call.read_only}, failed)

    def contradictions(self, claim: Claim) -> Iterator[Contradiction]:
        is_report = claim.said is Said.DESCRIPTION or (claim.said is Said.STATE and self._has_read)
        if is_report and not any(self._by_tool[tool] for tool in claim.tools):
            return  # The agent tried no such action, and may be telling what it found.
        strangers = [] if is_report else self._strangers(claim)
        yield from strangers
        for quoted, calls in self._meant(claim).items():
            if strangers and not quoted:
                continue  # The sentence is about none of these calls.
            tools = [tool for tool in claim.tools if not quoted or _of(tool, calls)]
            reasons = {tool: self._against(tool, _of(tool, calls)) for tool in tools}
            if all(reasons.values()):
                # A call that was made says more about what was meant than the words do.
                tool = max(tools, key=lambda tool: bool(_of(tool, calls)))
                yield Contradiction(tool, str(reasons[tool]), quoted)

    def awaited(self, claim: Claim) -> Iterator[tuple[str, str]]:
        """The tool and correlation id of each verdict to come that may yet refute the claim."""
        for calls in self._meant(claim).values():
            if last := next(filter(_succeeded, reversed(calls)), None):
                awaited = (verdict for verdict in last.verdicts if not verdict.final)
                yield from ((last.tool, str(verdict.correlation_id)) for verdict in awaited)

    def _strangers(self, claim: Claim) -> list[Contradiction]:
        called = [tool for tool in claim.tools if self._by_tool[tool]]
        # The arguments of earlier turns are not known.
        if not (called and claim.about) or any(tool in self._earlier for tool in claim.tools):
            return []
        if (key := frozenset(called)) not in self._written:
            self._written[key] = Written([call for tool in called for call in self._by_tool[tool]])
        return [
            Contradiction(called[0], "claim_without_call", frozenset(), name)
            for name in self._written[key].strangers(claim.sentence, claim.about)
        ]

    def _meant(self, claim: Claim) -> dict[frozenset[str], list[ToolRecord]]:
        return self._quoted(claim) or {
            frozenset(): [call for tool in claim.tools for call in self._by_tool[tool]]
        }

    def _quoted(self, claim: Claim) -> dict[frozenset[str], list[ToolRecord]]:
        """The calls whose arguments the sentence quotes, grouped by what it quotes of them."""
        quotes: defaultdict[int, set[str]] = defaultdict(set)
        calls = {}
        for value in set(self._values.findall(claim.sentence.lower())):
            for position, call in self._by_value.get(value, ()):
                if call.tool in claim.tools:
                    quotes[position].add(value)
                    calls[position] = call
        groups = dict.fromkeys(frozenset(quotes[position]) for position in sorted(calls))
        # "A-2 for 10 euros" does not mean the refund of A-1, though that was for 10 too.
        return {
            key: [calls[at] for at in sorted(calls) if _is_about(quotes[at], key)]
            for key in groups
            if not any(key < other for other in groups)
        }

    def _against(self, tool: str, calls: Sequence[ToolRecord]) -> str | None:
        last = next(filter(_succeeded, reversed(calls)), None)
        if last is None:
            tried = self._by_tool[tool]
            all_failed = tried and not any(map(_succeeded, tried))
            return None if tool in self._earlier and not all_failed else "claim_without_call"
        return "claim_not_observed" if _is_doubted(last) else None


def _has_worked(call: ToolRecord) -> bool:
    return _succeeded(call) and not _is_doubted(call)


def _is_doubted(call: ToolRecord) -> bool:
    # Of a check that ran twice within the call, the second verdict stands.
    standing = {(verdict.check, verdict.target): verdict for verdict in call.verdicts}.values()
    return any(v.final and v.status != "observed" and not v.already_met for v in standing)


def _is_about(quoted: set[str], key: frozenset[str]) -> bool:
    """A retry that corrects one argument of several counts, unless that one has a digit in it."""
    rest = "".join(key - quoted)
    return quoted <= key and 2 * len(quoted) > len(key) and not any(map(str.isdigit, rest))


def _of(tool: str, calls: Iterable[ToolRecord]) -> list[ToolRecord]:
    return [call for call in calls if call.tool == tool]


def _succeeded(call: ToolRecord) -> bool:
    returned = call.outcome == "ok" and not call.declined
    return returned or any(verdict.status == "observed" for verdict in call.verdicts)
