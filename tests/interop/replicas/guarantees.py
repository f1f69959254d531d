"""The guarantees, each as a function from what happened to its violations. They do no I/O."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

Event = tuple[str, str, int]  # type, name, resourceVersion


def name_of(item: dict[str, Any]) -> str:
    return str(item["metadata"]["name"])


def version_of(item: dict[str, Any]) -> int:
    return int(item["metadata"]["resourceVersion"])


@dataclass(frozen=True)
class Write:
    method: str
    path: str
    status: int  # 0 when there was no answer
    reason: str  # empty unless the error is Sutler's own
    version: int | None  # None unless it was acknowledged


@dataclass
class History:
    writes: list[Write] = field(default_factory=list)
    # The status that another replica gave for a path, right after its write was acknowledged.
    reads: list[tuple[str, int]] = field(default_factory=list)
    watches: dict[str, list[Event]] = field(default_factory=dict)
    # The rest is how things stood at the end. Ids are an instance's, or "instance/binding".
    stored: dict[str, int] = field(default_factory=dict)
    changes: list[Event] = field(default_factory=list)
    tracked_ids: set[str] = field(default_factory=set)
    broker_ids: set[str] = field(default_factory=set)

    def acknowledged(self) -> list[Write]:
        return [write for write in self.writes if write.version is not None]

    def refused(self) -> list[Write]:
        return [write for write in self.writes if write.reason == "ServiceUnavailable"]


def no_acknowledged_write_is_lost(history: History) -> Iterator[str]:
    deleted = {write.path for write in history.writes if write.method == "DELETE"}
    # A binding has its instance's name, and goes with it.
    deleted |= {path.replace("/serviceinstances/", "/servicebindings/") for path in deleted}
    for write in history.acknowledged():
        stored = history.stored.get(write.path)
        if write.method == "DELETE":
            if stored is not None:
                yield f"{write} did not delete it"
        elif write.path not in deleted and (stored or 0) < (write.version or 0):
            yield f"{write} is stored as {stored}"


def no_refused_write_is_stored(history: History) -> Iterator[str]:
    return (
        str(write) for write in history.refused() if write.method == "PUT" and write.path in history.stored
    )


def every_failure_is_an_outage(history: History) -> Iterator[str]:
    """502 and 504 are the balancer's. A DELETE may be asked for twice."""
    for write in history.writes:
        is_repeat = (write.method, write.status) == ("DELETE", 404)
        if write.version is None and write.status not in (0, 502, 503, 504) and not is_repeat:
            yield str(write)


def no_read_is_stale(history: History) -> Iterator[str]:
    return (f"{path} gave {status}" for path, status in history.reads if status not in (0, 200, 503))


def no_watch_has_a_gap_or_a_repeat(history: History) -> Iterator[str]:
    for name, events in history.watches.items():
        if events != history.changes:
            differing = sorted(set(events) ^ set(history.changes))
            yield f"{name} saw {len(events)} of {len(history.changes)} changes, and differs in {differing[:5]}"


def the_broker_holds_exactly_what_is_tracked(history: History) -> Iterator[str]:
    yield from (f"{leaked} leaked" for leaked in history.broker_ids - history.tracked_ids)
    yield from (f"{lost} is not at the broker" for lost in history.tracked_ids - history.broker_ids)


def _a_stored_secret(history: History) -> str:
    return next(write.path for write in history.acknowledged() if "/secrets/" in write.path)


# Each guarantee, and a way to spoil a sound history that it must notice.
GUARANTEES: dict[Callable[[History], Iterator[str]], Callable[[History], object]] = {
    no_acknowledged_write_is_lost: lambda it: it.stored.pop(_a_stored_secret(it)),
    no_refused_write_is_stored: lambda it: it.stored.update({write.path: 1 for write in it.refused()}),
    every_failure_is_an_outage: lambda it: it.writes.append(Write("PUT", "any", 500, "InternalError", None)),
    no_read_is_stale: lambda it: it.reads.append((_a_stored_secret(it), 404)),
    no_watch_has_a_gap_or_a_repeat: lambda it: it.watches["hopping"].pop(1),
    the_broker_holds_exactly_what_is_tracked: lambda it: it.tracked_ids.pop(),
}


def violations(history: History) -> Iterator[str]:
    for guarantee, spoil in GUARANTEES.items():
        found = list(guarantee(history))
        yield from (f"{guarantee.__name__}: {violation}" for violation in found[:10])
        if not found:
            spoiled = copy.deepcopy(history)
            spoil(spoiled)
            if not any(guarantee(spoiled)):
                yield f"{guarantee.__name__} missed a planted fault"
