"""Makes the leader and the database fail in turn, under load, and then judges the history."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from cluster import (
    BALANCER,
    BROKER,
    BROKER_LOGIN,
    NETWORK,
    REPLICAS,
    Json,
    Service,
    container,
    docker,
    wait_for,
)
from guarantees import History, name_of, version_of, violations
from load import BINDINGS, INSTANCES, SECRETS, Load, is_ready

LONGEST_TAKEOVER = 10
# A lease that is left to run out takes 6 s or more.
LONGEST_HANDOVER = 4
WRITES_BETWEEN_FAULTS = 80

Fault = Callable[[str], AbstractContextManager[None]]


@contextmanager
def killed(victim: str) -> Iterator[None]:
    docker("kill", victim)
    yield
    docker("start", victim)


@contextmanager
def stopped(victim: str) -> Iterator[None]:
    docker("stop", victim)
    yield
    docker("start", victim)


@contextmanager
def paused(victim: str) -> Iterator[None]:
    docker("pause", victim)
    try:
        yield
    finally:
        docker("unpause", victim)


@contextmanager
def cut_off(victim: str) -> Iterator[None]:
    name = docker("inspect", "--format", '{{index .Config.Labels "com.docker.compose.service"}}', victim)
    docker("network", "disconnect", NETWORK, victim)
    yield
    for command in (["get", "instances"], ["healthcheck"]):
        inside = subprocess.run(
            ["docker", "exec", victim, "sutler", *command], check=False, capture_output=True, text=True
        )
        assert inside.returncode != 0 and "PostgreSQL" in inside.stderr, f"cut off, it gave {inside}"
    docker("network", "connect", "--alias", name, NETWORK, victim)


def leader_among(replicas: list[Service]) -> Service | None:
    leaders = [replica for replica in replicas if replica.leads()]
    return leaders[0] if len(leaders) == 1 else None


def put_and_wait(door: Service, path: str, body: Json) -> None:
    """Safe to repeat, since a PUT of the same object changes nothing."""
    wait_for(f"{path} to settle", lambda: door.call("PUT", f"{path}?wait=20", body, 25).status in (200, 201))


def recover(load: Load | None) -> Service:
    """Waits until all serve again and have taken some load. Gives the leader."""
    for door in [*REPLICAS, BALANCER]:
        wait_for(f"{door.name} to be ready", door.is_ready)
    if load:
        goal = len(load.history.acknowledged()) + WRITES_BETWEEN_FAULTS
        wait_for("more acknowledged writes", lambda: len(load.history.acknowledged()) >= goal)
        load.delete_some()
    return wait_for("one leader", lambda: leader_among(REPLICAS))


def lose_the_leader(load: Load, fault: Fault, limit: float) -> None:
    leader = recover(load)
    others = [replica for replica in REPLICAS if replica != leader]
    with fault(container(leader.name)):
        began = time.monotonic()
        successor = wait_for("a successor", lambda: leader_among(others))
        takeover = time.monotonic() - began
        probe = f"{INSTANCES}/after-{fault.__name__.replace('_', '-')}"
        put_and_wait(successor, probe, {"spec": {"class": "kv", "plan": "small"}})
        print(
            f"{leader.name} {fault.__name__}: {successor.name} took over in {takeover:.1f} s,"
            f" and had provisioned an instance at {time.monotonic() - began:.1f} s"
        )
        assert takeover <= limit, f"the takeover may take {limit} s"


def lose_the_database(load: Load, fault: Fault) -> None:
    recover(load)
    with fault(container("database")):
        wait_for("503 from all", lambda: all(it.call("GET", "/readyz").status == 503 for it in REPLICAS))
        refused = len(load.history.refused())
        wait_for("a refused write", lambda: len(load.history.refused()) > refused)
    began = time.monotonic()
    wait_for("the replicas to be ready", lambda: all(replica.is_ready() for replica in REPLICAS))
    print(f"database {fault.__name__}: all were ready {time.monotonic() - began:.1f} s after its start")


def starts() -> list[str]:
    return [docker("inspect", "--format", "{{.State.StartedAt}}", container(it.name)) for it in REPLICAS]


def note_the_end(history: History) -> None:
    wait_for(
        "all to be ready or gone",
        lambda: all(map(is_ready, BALANCER.items(INSTANCES) + BALANCER.items(BINDINGS))),
    )
    lists = {path: BALANCER.items(path) for path in (SECRETS, INSTANCES, BINDINGS)}
    history.stored = {
        f"{path}/{name_of(it)}": version_of(it) for path, items in lists.items() for it in items
    }
    history.changes = [
        ("ADDED", name_of(it), version_of(it)) for it in sorted(lists[SECRETS], key=version_of)
    ]
    last = history.changes[-1]
    wait_for(
        "the watches", lambda: all(events and events[-1][2] >= last[2] for events in history.watches.values())
    )
    ids = {name_of(it): it["status"]["externalID"] for it in lists[INSTANCES]}
    history.tracked_ids = {
        *ids.values(),
        *(f"{ids[name_of(it)]}/{it['status']['externalID']}" for it in lists[BINDINGS]),
    }
    for bucket in BROKER.items("/v2/service_instances"):
        history.broker_ids |= {bucket["id"], *(f"{bucket['id']}/{binding}" for binding in bucket["bindings"])}


def main() -> None:
    recover(None)
    put_and_wait(BALANCER, "namespaces/sutler-system/secrets/demo", {"values": BROKER_LOGIN})
    broker = {"url": "http://broker:8480", "auth": {"secretRef": {"name": "demo"}}}
    put_and_wait(BALANCER, "brokers/demo", {"spec": broker})
    load = Load(version_of(BALANCER.items("brokers")[0]))
    try:
        for fault in (killed, paused, cut_off):
            lose_the_leader(load, fault, LONGEST_TAKEOVER)
        lose_the_leader(load, stopped, LONGEST_HANDOVER)
        before = starts()
        for fault in (stopped, killed):
            lose_the_database(load, fault)
        recover(load)
        assert starts() == before, "a replica restarted when it lost the database"
        load.stop_writing()
        note_the_end(load.history)
    finally:
        load.stop()

    history = load.history
    print(
        f"{len(history.writes)} writes, of which {len(history.acknowledged())} were acknowledged and"
        f" {len(history.refused())} refused; {len(history.changes)} changes in each of {len(history.watches)} watches;"
        f" {len(history.broker_ids)} instances and bindings at the broker"
    )
    sys.exit("\n".join(violations(history)) or None)


if __name__ == "__main__":
    main()
