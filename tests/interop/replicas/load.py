"""Clients that write, read and watch at a bounded pace, and keep a history of what they were told."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cluster import BALANCER, REPLICAS, Json, Reply, Service
from guarantees import History, Write, name_of, version_of

# In a namespace of their own, apart from the Secrets of bindings, so that each has one change in its life.
SECRETS = "namespaces/ledger/secrets"
INSTANCES = "namespaces/load/serviceinstances"
BINDINGS = "namespaces/load/servicebindings"
DOORS = [*REPLICAS, BALANCER]
# At most this many writes by each writer, and instances in all, with this many seconds between them.
MOST_WRITES, WRITE_PAUSE = 2000, 0.1
MOST_INSTANCES, INSTANCE_PAUSE = 400, 0.5


def is_ready(item: Json) -> bool:
    conditions = item["status"].get("conditions", [])
    true = {condition["type"] for condition in conditions if condition["status"] == "True"}
    return "Ready" in true and "Reconciling" not in true and "deletionTimestamp" not in item["metadata"]


class Load:
    def __init__(self, version: int) -> None:
        """The watches start after `version`."""
        self.history = History()
        self._to_delete: list[str] = []
        self._stop_writing, self._stop_watching = threading.Event(), threading.Event()
        writers: list[Callable[[], None]] = [partial(self._write, door) for door in DOORS]
        writers += [self._provision, self._deprovision]
        watchers = {"hopping": REPLICAS, "hopping back": REPLICAS[::-1], "balanced": [BALANCER]}
        pool = ThreadPoolExecutor(len(writers) + len(watchers))
        self._writers = [pool.submit(writer) for writer in writers]
        self._watchers = [pool.submit(self._watch, name, doors, version) for name, doors in watchers.items()]

    def delete_some(self) -> None:
        """Has half of the ready instances deleted, with their bindings, over the next seconds.

        Only ready ones, because no lease can stop a create that a frozen leader had begun to send.
        """
        bound = {name_of(item) for item in BALANCER.items(BINDINGS) if is_ready(item)}
        self._to_delete = sorted(bound)[::2]

    def stop_writing(self) -> None:
        self._stop_writing.set()
        for writer in self._writers:
            writer.result()

    def stop(self) -> None:
        self._stop_watching.set()
        self.stop_writing()
        for watcher in self._watchers:
            watcher.result()

    def _record(self, method: str, path: str, reply: Reply) -> bool:
        body = reply.json()
        version = version_of(body) if 200 <= reply.status < 300 else None
        self.history.writes.append(Write(method, path, reply.status, body.get("reason", ""), version))
        return version is not None

    def _create(self, door: Service, path: str, body: Json) -> bool:
        return self._record("PUT", path, door.call("PUT", path, body))

    def _write(self, door: Service) -> None:
        """Writes each Secret once, and at once reads it from another replica."""
        others = itertools.cycle(replica for replica in REPLICAS if replica != door)
        for number in range(MOST_WRITES):
            path = f"{SECRETS}/{door.name}-{number}"
            if self._create(door, path, {"values": {"number": number}}):
                self.history.reads.append((path, next(others).call("GET", path, timeout=0.5).status))
            if self._stop_writing.wait(WRITE_PAUSE):
                return

    def _provision(self) -> None:
        for number, plan in zip(range(MOST_INSTANCES), itertools.cycle(["small", "large", "large"])):
            name = f"bucket-{number}"
            if self._create(BALANCER, f"{INSTANCES}/{name}", {"spec": {"class": "kv", "plan": plan}}):
                self._create(BALANCER, f"{BINDINGS}/{name}", {"spec": {"instanceRef": {"name": name}}})
            if self._stop_writing.wait(INSTANCE_PAUSE):
                return

    def _deprovision(self) -> None:
        while not self._stop_writing.wait(INSTANCE_PAUSE):
            if names := self._to_delete:
                path = f"{INSTANCES}/{names.pop()}"
                self._record("DELETE", path, BALANCER.call("DELETE", f"{path}?cascade=true"))

    def _watch(self, name: str, doors: list[Service], version: int) -> None:
        """Every second or so, and after any failure, resumes at the next door from the last version seen."""
        events = self.history.watches.setdefault(name, [])
        for door in itertools.cycle(doors):
            for event in door.watch(f"{SECRETS}?watch=true&timeoutSeconds=1&resourceVersion={version}"):
                if event["type"] != "ERROR":
                    version = version_of(event["object"])
                    events.append((event["type"], name_of(event["object"]), version))
                elif event["object"]["code"] == 410:
                    raise AssertionError(f"{door.name} could not resume the watch from {version}")
            if self._stop_watching.wait(0.1):
                return
