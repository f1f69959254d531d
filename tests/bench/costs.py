"""Whether cost follows the work: each row at a usual size, and at ten times that."""

import argparse
import json
import re
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from statistics import median

from client import HEADERS, seconds_of
from systems import InstantBroker, Sutler, make_certificate

API = "/apis/sutler/v1"
CREATES = 20_000
RULES = [
    "object.spec.parameters.size <= 100",
    "object.spec.parameters.region in ['eu-west', 'eu-north']",
    "plan.spec.free || 'cost-center' in object.metadata.labels",
    "object.metadata.name.matches('^[a-z][a-z0-9-]*$')",
    "class.spec.externalName != 'legacy'",
    "account.name != 'intern'",
    "size(object.metadata.name) <= 40",
    "!has(object.spec.parameters.public) || !object.spec.parameters.public",
    "object.metadata.labels.all(key, !key.startsWith('internal/'))",
    "oldObject == null || oldObject.spec.plan == object.spec.plan",
]

# Prepares a server, and gives the work to time with how many units it has.
Scene = Callable[[Sutler, ExitStack, int], tuple[Callable[[], object], int]]


def plain(sutler: Sutler, _: ExitStack, __: int) -> tuple[Callable[[], object], int]:
    return lambda: sutler.client.each(sutler.create("db", paused=True), 0, CREATES), CREATES


def put_all(sutler: Sutler, plural: str, specs: list[object]) -> None:
    for number, spec in enumerate(specs):
        sutler.client.send("PUT", f"{API}/{plural}/n{number}", {"spec": spec})
    sutler.catch_up()


def governed(sutler: Sutler, stack: ExitStack, held: int) -> tuple[Callable[[], object], int]:
    sutler.client.each(sutler.create("held", paused=True), 0, held)
    put_all(sutler, "quotas", [{"namespaces": ["default"], "limits": [{"max": 10_000_000}]}])
    put_all(sutler, "policies", [{"rules": [{"expression": rule}]} for rule in RULES])
    return plain(sutler, stack, 0)


def unrelated_rules(sutler: Sutler, stack: ExitStack, teams: int) -> tuple[Callable[[], object], int]:
    patterns = [[f"team-{number}", f"team-{number}-*"] for number in range(teams)]
    put_all(sutler, "quotas", [{"namespaces": it, "limits": [{"max": 10}]} for it in patterns])
    rules = [{"expression": RULES[0]}]
    put_all(sutler, "policies", [{"match": {"namespaces": it}, "rules": rules} for it in patterns])
    return plain(sutler, stack, 0)


def unrelated_watches(sutler: Sutler, stack: ExitStack, watches: int) -> tuple[Callable[[], object], int]:
    for number in range(watches):
        link = stack.enter_context(closing(sutler.client.connect()))
        link.request("GET", f"{API}/serviceinstances?watch=true&labelSelector=app%3D{number}", None, HEADERS)
        if b" 200 " not in link.sock.recv(4096):
            raise OSError("a watch was refused")
    return plain(sutler, stack, 0)


def serial_plan(
    sutler: Sutler, tasks: list[str], parts: dict[str, object]
) -> tuple[Callable[[], object], int]:
    phase = {"name": "main", "steps": [{"name": f"s{n}", "tasks": [task]} for n, task in enumerate(tasks)]}
    blueprint = {"family": "long", "version": "1.0.0", "plans": {"deploy": {"phases": [phase]}}}
    put_all(sutler, "blueprints", [blueprint | parts])
    path = sutler.path("stacks") + "/long?wait=600"
    return lambda: sutler.client.send("PUT", path, {"spec": {"blueprint": "n0"}}), len(tasks)


def writing_plan(sutler: Sutler, _: ExitStack, steps: int) -> tuple[Callable[[], object], int]:
    resources = {"note": {"kind": "Secret", "values": {"a": 1}}}
    return serial_plan(sutler, ["t"] * steps, {"resources": resources, "tasks": {"t": {"apply": ["note"]}}})


def calling_plan(sutler: Sutler, _: ExitStack, steps: int) -> tuple[Callable[[], object], int]:
    url = json.loads(sutler.client.send("GET", f"{API}/brokers/instant"))["spec"]["url"]
    tasks = {"t": {"http": {"url": url}}}
    return serial_plan(sutler, ["t"] * steps, {"allowedHosts": ["127.0.0.1"], "tasks": tasks})


def provisioning_plan(sutler: Sutler, _: ExitStack, steps: int) -> tuple[Callable[[], object], int]:
    keys = [f"r{number}" for number in range(steps)]
    resources = {key: {"kind": "ServiceInstance", "spec": {"class": "kv"}} for key in keys}
    tasks = {key: {"apply": [key]} for key in keys}
    return serial_plan(sutler, keys, {"resources": resources, "tasks": tasks})


def catalog(sutler: Sutler, stack: ExitStack, plans: int) -> tuple[Callable[[], object], int]:
    def plan(number: int) -> object:
        schema = {"type": "object", "properties": {"size": {"type": "integer", "maximum": number}}}
        schemas = {"service_instance": {"create": {"parameters": schema}}}
        return {"id": f"p{number}", "name": f"p{number}", "description": "A plan", "schemas": schemas}

    service = {"id": "big", "name": "big", "description": "Many plans", "bindable": True}
    body = json.dumps({"services": [service | {"plans": list(map(plan, range(plans)))}]}).encode()

    class Catalog(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(body)

    broker = HTTPServer(("127.0.0.1", 0), Catalog)
    threading.Thread(target=broker.serve_forever, daemon=True).start()
    stack.callback(broker.shutdown)
    spec = {"spec": {"url": f"http://127.0.0.1:{broker.server_port}"}}
    return lambda: sutler.client.send("PUT", f"{API}/brokers/big?wait=600", spec), plans


ROWS: list[tuple[str, Scene, list[int]]] = [
    ("A plain create", plain, [0]),
    ("A create under ten Policies and a Quota that counts {:,}", governed, [1000, 10_000]),
    ("A create beside the Quotas and Policies of {:,} other teams", unrelated_rules, [100, 1000]),
    ("A create beside {:,} watches of other labels", unrelated_watches, [100, 1000]),
    ("A step that writes a Secret, in a serial plan of {:,}", writing_plan, [100, 1000, 2400]),
    ("A step that makes a call, in a serial plan of {:,}", calling_plan, [100, 1000, 2400]),
    ("A step that waits for a broker, in a serial plan of {:,}", provisioning_plan, [20, 200]),
    ("A plan of a catalog of {:,}", catalog, [1000, 10_000]),
]


def measure(scene: Scene, size: int, broker: InstantBroker) -> tuple[float, float, float]:
    with Sutler() as sutler, ExitStack() as stack:
        sutler.start()
        sutler.furnish(broker)
        work, units = scene(sutler, stack, size)
        before = sutler.cpu_seconds()
        seconds = seconds_of(work)
        return (
            1e6 * seconds / units,
            1e6 * (sutler.cpu_seconds() - before) / units,
            sutler.memory_mib("VmHWM"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="the rows whose titles match this regular expression")
    arguments = parser.parse_args()

    make_certificate()
    cases = [(title.format(size), scene, size) for title, scene, sizes in ROWS for size in sizes]
    cases = [case for case in cases if re.search(arguments.only, case[0])]
    with InstantBroker() as broker:
        measured = [
            [measure(scene, size, broker) for _, scene, size in cases] for _ in range(arguments.rounds)
        ]
    print("| Work | Time, µs | The server's CPU time, µs | Peak, MiB |\n|---|---|---|---|")
    for (title, _, _), *figures in zip(cases, *measured, strict=True):
        cells = (f"{median(column):,.0f}" for column in zip(*figures, strict=True))
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
