"""Grows one server to many ready instances and bindings, and measures what the size costs."""

import argparse
import json
import selectors
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from statistics import median

from client import HEADERS, Work, seconds_of, wait_until
from systems import InstantBroker, Sutler, make_certificate

NAMESPACES = 1000
STEP = 10_000
SECONDS = 3
ROUNDS = 5


def show(measure: str, value: float) -> None:
    print(f"| {measure} | {value:,.1f} |", flush=True)


def grow(sutler: Sutler, have: int, want: int) -> None:
    """Each instance gets two bindings."""
    labels = {"cost-center": "cc-@S@"}
    instance = sutler.create("db", paused=False, namespace="team-@S@", spread=NAMESPACES, labels=labels)
    body = json.dumps({"metadata": {"name": "app-@N@"}, "spec": {"instanceRef": {"name": "db-@H@"}}})
    binding = Work("POST", sutler.path("servicebindings", "team-@HS@"), body, NAMESPACES)
    for first in range(have, want, STEP):
        count = min(STEP, want - first)
        sutler.client.each(instance, first, count)
        sutler.wait_until_ready("ServiceInstance", first + count, pause=0.5)
        sutler.client.each(binding, 2 * first, 2 * count)
        sutler.wait_until_ready("ServiceBinding", 2 * (first + count), pause=0.5)


def create_rate(sutler: Sutler, stem: str) -> float:
    work = sutler.create(stem, paused=True, namespace="team-@S@", spread=NAMESPACES)
    rate = sutler.client.rate(work, 0, 0, SECONDS).per_second
    sutler.catch_up()
    return rate


def show_costs(sutler: Sutler, instances: int) -> None:
    read = Work("GET", sutler.path("serviceinstances", "team-@S@") + "/db-@N@", spread=NAMESPACES)
    rates = [sutler.client.rate(read, 0, instances, SECONDS).per_second for _ in range(ROUNDS)]
    show(f"GETs a second at {instances:,}", median(rates))
    show(f"Creates a second at {instances:,}", create_rate(sutler, f"at{instances}"))


def report_seconds(sutler: Sutler, query: str) -> float:
    month = time.strftime("%Y-%m", time.gmtime())
    return seconds_of(partial(sutler.client.drain, f"/apis/sutler/v1/usage?month={month}&{query}"))


def show_reports(sutler: Sutler) -> None:
    """The last two have a row for each instance."""
    for query in ("format=json", "groupBy=label:cost-center,class", "groupBy=instance", "format=focus"):
        seconds = median(report_seconds(sutler, query) for _ in range(ROUNDS))
        show(f"A month's usage with {query}, ms", seconds * 1000)


@contextmanager
def watchers(sutler: Sutler) -> Iterator[None]:
    """One watch on each namespace, all being read."""
    listed = json.loads(sutler.client.send("GET", "/apis/sutler/v1/brokers"))
    query = f"?watch=true&resourceVersion={listed['metadata']['resourceVersion']}"
    connections = [sutler.client.connect() for _ in range(NAMESPACES)]
    readable, done = selectors.DefaultSelector(), threading.Event()
    for number, connection in enumerate(connections):
        connection.request("GET", sutler.path("serviceinstances", f"team-{number}") + query, None, HEADERS)
        if b" 200 " not in connection.sock.recv(4096):
            raise OSError("a watch was refused")
        connection.sock.setblocking(False)
        readable.register(connection.sock, selectors.EVENT_READ, connection.sock)

    def read() -> None:
        while not done.is_set():
            for key, _ in readable.select(0.1):
                with suppress(ssl.SSLWantReadError):
                    key.data.recv(1 << 16)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield
    finally:
        done.set()
        reader.join()
        for connection in connections:
            connection.close()


def disk_mib(sutler: Sutler) -> float:
    return sum(file.stat().st_blocks for file in sutler.directory.rglob("*")) / 2048


def show_attention(sutler: Sutler, label: str) -> None:
    for where, query in (("all namespaces", ""), ("one namespace", "?namespace=team-1")):
        ask = partial(sutler.client.send, "GET", f"/apis/sutler/v1/attention{query}")
        slowest = max(seconds_of(ask) for _ in range(ROUNDS))
        show(f"Attention in {where} {label}, slowest of {ROUNDS}, ms", slowest * 1000)


def stall(sutler: Sutler, broker: InstantBroker, count: int) -> None:
    """The broker refuses every create that is sent under /refusing."""
    spec = {"url": f"http://127.0.0.1:{broker.port}/refusing", "relistInterval": "0s"}
    sutler.client.send("PUT", "/apis/sutler/v1/brokers/instant?wait=60", {"spec": spec})
    refused = sutler.create("refused", paused=False, namespace="team-@S@", spread=NAMESPACES)
    for first in range(0, count, STEP):
        sutler.client.each(refused, first, min(STEP, count - first))
        sutler.catch_up()
    stalled = 'objects_by_condition{kind="ServiceInstance",condition="Stalled"'
    wait_until("the instances to stall", lambda: sutler.metric(stalled) >= count, pause=0.5)


def kill_during_a_checkpoint(sutler: Sutler, stem: str) -> None:
    """That is the worst time, and under steady writes the usual one."""
    create_rate(sutler, stem)
    work, made = sutler.create(f"{stem}-more", paused=True, namespace="team-@S@", spread=NAMESPACES), 0
    while not (sutler.directory / "store-2" / "progress").exists():
        sutler.client.each(work, made, 500)
        made += 500
    sutler.kill()


def at_size(sutler: Sutler, broker: InstantBroker, instances: int) -> None:
    for have, want in ((0, instances // 10), (instances // 10, instances)):
        grow(sutler, have, want)
        objects = sutler.metric('objects{kind="Service(?:Instance|Binding)"')
        show(
            f"Disk for each of {objects:,.0f} instances and bindings, kB",
            disk_mib(sutler) * 1048.576 / objects,
        )
        show_costs(sutler, want)
    for plural in ("serviceinstances", "servicebindings", "secrets", "events"):
        show(f"List all {plural}, s", seconds_of(partial(sutler.client.drain, f"/apis/sutler/v1/{plural}")))
    show_attention(sutler, "with all healthy")
    show_reports(sutler)
    show("Peak memory, MiB", sutler.memory_mib("VmHWM"))
    with watchers(sutler):
        show(f"Creates a second with {NAMESPACES:,} watchers", create_rate(sutler, "watched"))
    calls, restarts = broker.calls(), []
    for number in range(ROUNDS):
        kill_during_a_checkpoint(sutler, f"restart{number}")
        restarts.append(seconds_of(sutler.start))
    show("Restart after kill -9 during a checkpoint, the slowest, s", max(restarts))
    show("Restart after kill -9 during a checkpoint, the median, s", median(restarts))
    sutler.kill()
    for shortcut in ("checksums", "progress"):
        (sutler.directory / "store-2" / shortcut).unlink(missing_ok=True)
    show("Restart that must read every record, s", seconds_of(sutler.start))
    show("A month's usage at once after that, ms", report_seconds(sutler, "format=json") * 1000)
    sutler.wait_until_ready("ServiceBinding", 2 * instances, pause=0.5)
    sutler.catch_up()
    show("Broker calls after the restart", broker.calls() - calls)
    show("Peak memory after the restart, MiB", sutler.memory_mib("VmHWM"))
    stall(sutler, broker, instances // 3)
    show_attention(sutler, f"with {instances // 3:,} stalled")


def churn(sutler: Sutler, rounds: int) -> None:
    """Creates and deletes paused instances, which leaves no usage record."""
    path = sutler.path("serviceinstances")
    for number in range(1, rounds + 1):
        sutler.client.each(sutler.create(f"brief{number}", paused=True), 0, STEP)
        sutler.client.each(Work("DELETE", f"{path}/brief{number}-@N@?force=true"), 0, STEP)
        wait_until("the instances to go", lambda: not json.loads(sutler.client.send("GET", path))["items"])
        if number % max(rounds // 4, 1) == 0:
            show(f"Disk after {number * STEP:,} creates and deletes, MiB", disk_mib(sutler))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=333_340, help="each has two bindings")
    parser.add_argument("--churn-rounds", type=int, default=8, help=f"of {STEP} creates and deletes")
    arguments = parser.parse_args()

    make_certificate()
    print("| Measure | Value |\n|---|---|")
    with InstantBroker() as broker:
        with Sutler() as sutler:
            sutler.start()
            sutler.furnish(broker)
            at_size(sutler, broker, arguments.instances)
        with Sutler() as sutler:
            sutler.start()
            sutler.furnish(broker)
            churn(sutler, arguments.churn_rounds)


if __name__ == "__main__":
    main()
