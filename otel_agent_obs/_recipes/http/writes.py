"""For each kind of request that writes: what to read, and what the reading must show."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from otel_agent_obs._assessment.matching import (
    ENVELOPE_KEYS,
    body_of,
    items_of,
    matches,
    spelling,
    surplus,
)
from otel_agent_obs._assessment.mismatches import Mismatch
from otel_agent_obs._assessment.reflection import body_reflection
from otel_agent_obs._assessment.sources import GONE, Misuse, is_response
from otel_agent_obs._assessment.states import State
from otel_agent_obs._checks.expectation import (
    Answer,
    Asked,
    Baseline,
    Expectation,
    Mark,
    NotCheckable,
)
from otel_agent_obs._checks.reflects import answer_from
from otel_agent_obs._recipes.http.api import URL, Response, RestApi, path_of
from otel_agent_obs._runtime.steps import Steps

_CREATED, _NO_CONTENT = 201, 204
_SEE_THE_RESULT = (302, 303)  # Any other redirect asks for the request to be sent again.
# Neither a ✓ nor a mismatch: `changed`, or `needs_evidence` if the state is as it was.
_UNDECIDED = Answer(met=False, uncompared=())


class HttpRequest(NamedTuple):
    method: str
    address: URL
    body: Any  # plain data, or None
    body_argument: str  # the name of the tool's argument that held the body


class HttpWrite(Expectation):
    """One request's expectation. Its state is what `RestApi.get` gives for the request's URL."""

    needs_baseline = True

    def __init__(self, api: RestApi, request: HttpRequest) -> None:
        self.api = api
        self.request = request

    def read(self, deadline: float) -> Steps[Any]:
        return self.api.get(self.request.address, deadline)

    def mark(self, state: State, asked: Asked, before: Any) -> Mark:
        return None

    def judge(self, state: State, asked: Asked, baseline: Baseline | None) -> Answer:
        assert baseline
        assert baseline.state
        return self._answer(baseline.state.live, state.live)

    def _answer(self, before: Any, after: Any) -> Answer:
        raise NotImplementedError

    def sources(self, field: str) -> tuple[str, ...]:
        return field, self.request.body_argument

    def is_rival(self, other: Expectation) -> bool | None:
        if not isinstance(other, HttpWrite):
            return None
        ours, theirs = self.request.address, other.request.address
        is_same_url = (path_of(ours), ours.query) == (path_of(theirs), theirs.query)
        return is_same_url and not self._is_apart_from(other.request)

    def _is_apart_from(self, other: HttpRequest) -> bool:
        """Whether the effect of another request to the same URL can be told from this one's."""
        return False


class Delete(HttpWrite):
    label = "the URL answers 404 or 410"

    def _answer(self, before: Response | None, after: Response | None) -> Answer:
        if not _exists(before):
            raise NotCheckable
        return Answer(met=True) if after is not None and after.status_code in GONE else _UNDECIDED


class Update(HttpWrite):
    """A PUT or a PATCH."""

    label = "the URL shows the body"

    def _answer(self, before: Response | None, after: Response | None) -> Answer:
        method, _, body, _ = self.request
        if before is None or not (_exists(before) or _exists(after)):
            raise NotCheckable
        if not _exists(after):  # A new name may have moved the resource.
            return _UNDECIDED
        assert after
        if body is None and not _exists(before) and after.status_code == _NO_CONTENT:
            return Answer(met=True)  # The resource has no content, so it is enough that it exists.
        old, new = body_of(before), body_of(after)
        # A PATCH's list holds operations, and text that is sent to a JSON resource is a form.
        is_content = isinstance(body, dict) or (method == "PUT" and _is_json(body) == _is_json(new))
        if not _is_json(new) and _is_json(body) and old == new:
            raise NotCheckable  # Neither a web page nor an empty answer could show a field.
        if body is None or not is_content:
            return _UNDECIDED
        return answer_from(body_reflection(old, new, body))

    def _is_apart_from(self, other: HttpRequest) -> bool:
        ours, theirs = self.request.body, other.body
        are_patches = self.request.method == other.method == "PATCH"
        if not (are_patches and isinstance(ours, dict) and isinstance(theirs, dict)):
            return False
        return set(map(spelling, ours)).isdisjoint(map(spelling, theirs))


class Create(HttpWrite):
    """A POST. Its state has the posted URL's `list`, and the `resource` that the reply names."""

    label = "a new resource shows the body"

    def __init__(self, api: RestApi, request: HttpRequest) -> None:
        super().__init__(api, request)
        self._status: int | None = None
        self._id: str | None = None
        self._places: list[URL] = []  # where the new resource may be, the surest first
        self._is_missing = False  # The last reading found a 404 in one of those places.

    def locate(self, reply: Any) -> dict[str, Any]:
        """Take from the tool's result where to look. Nothing in the reply counts as evidence."""
        if not is_response(reply):
            raise NotCheckable
        self._status = reply.status_code
        if self._was_accepted:
            record = _record_in(_json_of(reply))
            self._id = _id_of(record)
            self._places = [place for place in self._places_in(reply, record) if place]
        return {}

    @property
    def _was_accepted(self) -> bool:
        return self._status is not None and (self._status < 300 or self._status in _SEE_THE_RESULT)

    def _places_in(self, reply: Response, record: dict[str, Any]) -> Iterator[URL | None]:
        _, posted, body, _ = self.request
        yield self.api.link(reply.headers.get("location"), posted)
        if not (isinstance(body, dict) and "url" in body):  # A bookmark's `url` is its content.
            yield self.api.link(record.get("url"), posted)
        if self._id is not None:
            slash = "/" if posted.path.endswith("/") else ""
            query = f"?{posted.query.decode()}" if posted.query else ""
            path = f"{path_of(posted)}/{quote(self._id, safe='')}{slash}{query}"
            yield self.api.link(path, posted)

    def read(self, deadline: float) -> Steps[Any]:
        page = yield from super().read(deadline)
        state = {"list": _json_of(page) if _exists(page) else None}
        self._is_missing = False
        for place in self._places:
            found = yield from self.api.get(place, deadline)
            self._is_missing |= found is not None and found.status_code in GONE
            resource = _json_of(found) if _exists(found) else None
            # A server may number its URLs in another way than its ids.
            shown_id = _id_of(_record_in(resource))
            is_another = None not in (shown_id, self._id) and shown_id != self._id
            if isinstance(resource, dict) and resource != state["list"] and not is_another:
                return state | {"resource": resource}
        listed = [item for item in _items(state["list"]) if self._id and _id_of(item) == self._id]
        return state | {"resource": listed[0]} if listed else state

    def _answer(self, before: dict[str, Any], after: dict[str, Any]) -> Answer:
        old, new, resource = before["list"], after["list"], after.get("resource")
        if self._id is not None and self._id == _id_of(_record_in(old)):  # The POST was an update.
            return answer_from(body_reflection(old, new, self._fields))
        if resource is not None:
            return self._answer_for(resource, old, new)
        # With no resource, all that can be shown is that the call did nothing.
        is_unlisted = self._id is not None and isinstance(new, list)
        should_show = self._is_missing or is_unlisted or not self._was_accepted
        if self._status is None or (should_show and old is not None):
            return _UNDECIDED
        raise NotCheckable

    def _answer_for(self, resource: dict[str, Any], old: Any, new: Any) -> Answer:
        shown = answer_from(body_reflection(None, resource, self._fields))
        record, items, old_items = _record_in(resource), _items(new), _items(old)
        was, now = ([i for i in side if _stands_for(i, record)] for side in (old_items, items))
        if was and was == now:  # The reply names something that was there, and is as it was.
            return Answer(shown.met, not shown.mismatches, shown.mismatches)
        is_new = old is not None and len(now) > len(was)
        is_counted = not now and _counts_one_more(old, new)
        if shown.mismatches and (now or is_counted or self._status == _CREATED):
            return shown
        if shown.met and is_new and (copies := self._copies(items, old_items)) > 1:
            return Answer(met=False, mismatches=(Mismatch("new_items", 1, copies),))
        if is_new or is_counted:
            return shown._replace(is_circumstantial=is_counted)
        if old == new:  # The list is a first page, or is filtered, or cannot be read.
            raise NotCheckable
        return _UNDECIDED

    def _copies(self, items: list[Any], old_items: list[Any]) -> int:
        """How many new items show the body. An old item that has changed is not a new one."""
        old_ids = set(map(_id_of, old_items)) - {None}
        new_items = (item for item in surplus(items, old_items) if _id_of(item) not in old_ids)
        return sum(body_reflection(None, item, self._fields).shows_all for item in new_items)

    @property
    def _fields(self) -> dict[str, Any]:
        return self.request.body if isinstance(self.request.body, dict) else {}

    def _is_apart_from(self, other: HttpRequest) -> bool:
        theirs = other.body if isinstance(other.body, dict) else {}
        shared = self._fields.keys() & theirs.keys()
        return any(self._fields[name] != theirs[name] for name in shared)


WRITES: dict[str, type[HttpWrite]] = {
    "POST": Create,
    "PUT": Update,
    "PATCH": Update,
    "DELETE": Delete,
}


# --- Reading an answer ---


def _exists(response: Response | None) -> bool:
    return response is not None and response.status_code not in GONE


def _is_json(value: object) -> bool:
    return isinstance(value, dict | list)


def _json_of(response: Response) -> Any:
    try:
        value = response.json()
    except (ValueError, RuntimeError):  # The latter is for a stream that the tool has not read.
        return None
    return value if _is_json(value) else None


def _record_in(value: Any) -> dict[str, Any]:
    """The record itself, where a server wraps it as `{"data": ...}` or as `{"order": ...}`."""
    if not isinstance(value, dict):
        return {}
    wrapped = [
        inner
        for key, inner in value.items()
        if isinstance(inner, dict) and (key in ENVELOPE_KEYS or len(value) == 1)
    ]
    return wrapped[0] if len(wrapped) == 1 and _id_of(value) is None else value


def _id_of(record: Any) -> str | None:
    if not isinstance(record, dict):
        return None
    ids = (value for key, value in record.items() if spelling(key) == "id")
    return next((str(value) for value in ids if type(value) in (str, int) and value != ""), None)


def _items(page: Any) -> list[Any]:
    try:
        return items_of(page)
    except Misuse:  # It has several lists, and any of them may be the one.
        return [item for part in page.values() if isinstance(part, list) for item in part]


def _stands_for(item: Any, record: dict[str, Any]) -> bool:
    """Whether a list's item is this record: by its id, or else by all that the item says."""
    if not isinstance(item, dict):
        return str(item) in (_id_of(record), record.get("url"))
    if (item_id := _id_of(item)) is not None:
        return item_id == _id_of(record)
    return bool(item) and matches(item, record)


def _counts_one_more(old: Any, new: Any) -> bool:
    """Whether a page gives a total, beside its items, that has grown by one."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    return any(
        new[key] == was + 1 if type(was) is int else _counts_one_more(was, new[key])
        for key, was in old.items()
        if key in new
    )
