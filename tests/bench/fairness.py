"""One tenant does its worst in many ways, while another's latency and the server's memory are measured."""

import argparse
import json
import multiprocessing
import os
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException, HTTPSConnection
from itertools import count
from socket import SO_RCVBUF, SOL_SOCKET, create_connection, socket
from typing import Any

from client import Work, read_reply
from systems import InstantBroker, Sutler, make_certificate

API = "/apis/sutler/v1"
MOST_TIMES_SLOWER = 3
MOST_MIB = 512
WARM_UP_SECONDS = 2
PAUSE_SECONDS = 0.003
PAUSED = {"annotations": {"sutler/paused": "true"}}
# Just within the limit on values, where each row counts as 22.
DENSE = {"rows": [{"a": 0}] * 4500}


@dataclass
class Tenant:
    sutler: Sutler
    namespace: str

    def __post_init__(self) -> None:
        account = f"{API}/accounts/{self.namespace}"
        grants = [{"role": "developer", "namespaces": [self.namespace]}]
        self.sutler.client.send("PUT", account, {"spec": {"grants": grants}})
        self.token = json.loads(self.sutler.client.send("POST", f"{account}/tokens", {}))["token"]
        self.instances = self.sutler.path("serviceinstances", self.namespace)
        self.secrets = self.sutler.path("secrets", self.namespace)
        self.open: list[socket] = []

    def send(
        self, link: HTTPSConnection, method: str, path: str, body: str | None = None, syntax: str = "json"
    ) -> None:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": f"application/{syntax}"}
        link.request(method, path, body and body.encode(), headers)

    def repeat(self, threads: int, method: str, path: str, body: str | None, syntax: str = "json") -> None:
        """Sends a request without pause, whatever the replies say. @N@ differs each time."""
        numbers = count()

        def forever() -> None:
            while True:
                with suppress(OSError, HTTPException):
                    link = self.sutler.client.connect()
                    for number in map(str, numbers):
                        filled = body and body.replace("@N@", number)
                        self.send(link, method, path.replace("@N@", number), filled, syntax)
                        link.getresponse().read()

        for _ in range(threads):
            threading.Thread(target=forever, daemon=True).start()

    def leave_open(self, connections: int, path: str) -> None:
        """Sends a GET on each connection, and reads no reply."""
        client = self.sutler.client
        for number in range(connections):
            with suppress(OSError):
                plain = socket()
                plain.setsockopt(SOL_SOCKET, SO_RCVBUF, 4096)
                plain.connect(("127.0.0.1", client.port))
                link: ssl.SSLSocket = client.tls.wrap_socket(plain, server_hostname="127.0.0.1")
                target = path.replace("@N@", str(number))
                link.sendall(
                    f"GET {target} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {self.token}\r\n\r\n".encode()
                )
                self.open.append(link)

    def flood(self, path: str, token: str) -> None:
        url = f"https://127.0.0.1:{self.sutler.client.port}{path}"
        command = ["wrk", "-t1", "-c256", "-d120s", f"-HAuthorization: Bearer {token}", url]
        subprocess.Popen(command, stdout=subprocess.DEVNULL)

    def fill(self, instances: int, parameters: dict[str, Any]) -> None:
        work = Work("POST", self.instances, instance("kept-@N@", parameters, PAUSED))
        self.sutler.client.each(work, 0, instances)


def instance(name: str, parameters: dict[str, Any], metadata: dict[str, Any] | None = None) -> str:
    spec = {"class": "kv", "plan": "small", "parameters": parameters}
    return json.dumps({"metadata": {"name": name} | (metadata or {}), "spec": spec}, separators=(",", ":"))


def silent_connections(greedy: Tenant) -> None:
    greedy.open += [create_connection(("127.0.0.1", greedy.sutler.client.port)) for _ in range(9000)]


def held_requests(greedy: Tenant) -> None:
    binding = greedy.sutler.path("servicebindings", greedy.namespace) + "/app"
    greedy.sutler.client.send("PUT", binding, {"spec": {"instanceRef": {"name": "absent"}}})
    greedy.leave_open(3000, f"{binding}?wait=600")
    greedy.repeat(4, "PATCH", binding, '{"metadata": {"labels": {"n": "@N@"}}}')


def watches(query: str) -> Callable[[Tenant], None]:
    def load(greedy: Tenant) -> None:
        greedy.leave_open(1100, f"{API}/serviceinstances?watch=true&{query}")
        body = instance("db", {"rows": list(range(40_000)), "n": "@N@"}, PAUSED)
        greedy.repeat(4, "PUT", f"{greedy.instances}/db", body)

    return load


def unread_lists(greedy: Tenant) -> None:
    greedy.fill(400, {"rules": os.urandom(15_000).hex()})
    greedy.leave_open(1000, greedy.instances)


def endless_lists(greedy: Tenant) -> None:
    greedy.fill(10_000, {})
    greedy.repeat(64, "GET", f"{greedy.instances}?fieldSelector=spec.plan%3Dnone", None)


def instances_of(parameters: dict[str, Any]) -> Callable[[Tenant], None]:
    return lambda greedy: greedy.repeat(64, "POST", greedy.instances, instance("db-@N@", parameters))


def yaml_aliases(greedy: Tenant) -> None:
    levels = "".join(f"  l{n}: &l{n} [{f'*l{n - 1},' * 9}]\n" for n in range(1, 30))
    greedy.repeat(64, "PUT", f"{greedy.secrets}/s", f"values:\n  l0: &l0 {{a: 1}}\n{levels}", "yaml")


def copying_patches(greedy: Tenant) -> None:
    greedy.sutler.client.send("PUT", f"{greedy.secrets}/s", {"values": {"a": {"b": 0}}})
    patch = [{"op": "copy", "from": "/values/a", "path": f"/values/a/{n}"} for n in range(40)]
    greedy.repeat(64, "PATCH", f"{greedy.secrets}/s", json.dumps(patch), "json-patch+json")


def costly_rules(greedy: Tenant) -> None:
    rows = "object.spec.parameters.rows"
    rules = [{"expression": f"{rows}.all(a, {rows}.all(b, a + b >= 0))"}]
    policy = {"spec": {"match": {"namespaces": [greedy.namespace]}, "rules": rules}}
    greedy.sutler.client.send("PUT", f"{API}/policies/costly", policy)
    instances_of({"rows": list(range(500))})(greedy)


LOADS: dict[str, Callable[[Tenant], None]] = {
    "requests": lambda greedy: greedy.flood(greedy.instances, greedy.token),
    "wrong-tokens": lambda greedy: greedy.flood(greedy.instances, "wrong"),
    "silent-connections": silent_connections,
    "held-requests": held_requests,
    "selector-watches": watches("fieldSelector=spec.plan%3Dnone-@N@"),
    "unread-watches": watches("fieldSelector=spec.plan%3Dsmall"),
    "unread-lists": unread_lists,
    "endless-lists": endless_lists,
    "backlog": instances_of({}),
    "dense-instances": instances_of(DENSE),
    "long-instances": instances_of({"rules": os.urandom(500_000).hex()}),
    "yaml-aliases": yaml_aliases,
    "copying-patches": copying_patches,
    "costly-rules": costly_rules,
}


def latencies_ms(other: Tenant, seconds: float) -> list[list[float]]:
    """Of reading a Secret, of writing it, and of ordering an instance and waiting until it is ready."""
    link, secret = other.sutler.client.connect(), f"{other.secrets}/s"
    times: list[list[float]] = [[], [], []]
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        unique = f"n{time.monotonic_ns()}"
        write = ("PUT", secret, json.dumps({"values": {"a": unique}}))
        order = ("POST", f"{other.instances}?wait=60", instance(unique, {}))
        for column, (method, path, body) in ((1, write), (0, ("GET", secret, None)), (2, order)):
            started = time.perf_counter()
            other.send(link, method, path, body)
            read_reply(link)
            times[column].append(1000 * (time.perf_counter() - started))
            time.sleep(PAUSE_SECONDS)
    return times


def p99_ms(other: Tenant, seconds: float) -> list[float]:
    return [sorted(column)[len(column) * 99 // 100] for column in latencies_ms(other, seconds)]


def measure(name: str, broker: InstantBroker, seconds: float) -> bool:
    with Sutler() as sutler:
        sutler.start()
        sutler.furnish(broker)
        greedy, other = Tenant(sutler, "greedy"), Tenant(sutler, "other")
        quiet = p99_ms(other, seconds)
        forking = multiprocessing.get_context("fork")
        is_under_way = forking.Event()

        def run_load() -> None:
            os.setpgrp()
            # A real client would not take the processors from the server, or from the other tenant's client.
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
            LOADS[name](greedy)
            is_under_way.set()
            time.sleep(seconds + 60)

        load = forking.Process(target=run_load)
        load.start()
        try:
            onset = []
            while not is_under_way.is_set():
                onset += latencies_ms(other, 0.2)
                if not load.is_alive():
                    raise RuntimeError(f"the load {name} failed")
            onset += latencies_ms(other, WARM_UP_SECONDS)
            spent = sutler.cpu_seconds()
            loaded = p99_ms(other, seconds)
            cores = (sutler.cpu_seconds() - spent) / seconds
            for path in ("/healthz", f"{API}/accounts"):
                sutler.client.send("GET", path)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(load.pid or 0, 9)
            load.join()
        peak = sutler.memory_mib("VmHWM")
    worst = max(map(max, onset))
    pairs = list(zip(quiet, loaded, strict=True))
    holds = peak < MOST_MIB and all(after <= MOST_TIMES_SLOWER * before for before, after in pairs)
    cells = " | ".join(f"{before:.1f}, {after:.1f}" for before, after in pairs)
    verdict = "yes" if holds else "no"
    print(f"| {name} | {cells} | {worst:.0f} | {cores:.1f} | {peak:.0f} | {verdict} |", flush=True)
    return holds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=6, help="of each measurement, quiet and loaded")
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=list(LOADS))
    arguments = parser.parse_args()

    make_certificate()
    print("Each pair is the other tenant's p99 in ms, quiet and then under the load.\n")
    print("| Load | Read | Write | Order | Worst at its onset | Cores used | Peak, MiB | Within bounds |")
    print("|---" * 8 + "|")
    with InstantBroker() as broker:
        results = [measure(name, broker, arguments.seconds) for name in arguments.loads]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
