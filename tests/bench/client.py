"""Calls to a server under test: one at a time from Python, or in bulk through wrk."""

import json
import socket
import ssl
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any

TOKEN = "benchmark-token-0123456789"
HEADERS = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
LONGEST_WAIT_SECONDS = 1800
CONNECTIONS = 64
# wrk reads no reply while it shakes hands, and would count that time as the server's latency.
HANDSHAKE_SECONDS = 1


@dataclass(frozen=True)
class Work:
    """A request, with the placeholders of load.lua."""

    method: str
    path: str
    body: str = ""
    spread: int = 1
    token: str = TOKEN


@dataclass(frozen=True)
class Rate:
    per_second: float
    p99_ms: float


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(what: str, holds: Callable[[], bool], pause: float = 0.02) -> None:
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class Client:
    def __init__(self, certificate: Path) -> None:
        self.port = free_port()
        self.tls = ssl.create_default_context(cafile=certificate)

    def connect(self) -> HTTPSConnection:
        connection = HTTPSConnection("127.0.0.1", self.port, context=self.tls)
        connection.connect()
        return connection

    def send(self, method: str, path: str, body: Any = None) -> bytes:
        connection = self.connect()
        try:
            text = None if body is None else json.dumps(body)
            connection.request(method, path, text, HEADERS)
            return read_reply(connection)
        finally:
            connection.close()

    def answers(self, path: str) -> bool:
        try:
            self.send("GET", path)
        except OSError:
            return False
        return True

    def drain(self, path: str) -> int:
        """Reads a long reply without keeping it, and gives its length."""
        connection = self.connect()
        connection.request("GET", path, None, HEADERS)
        reply, length = connection.getresponse(), 0
        if reply.status != 200:
            raise OSError(f"{path} answered {reply.status}")
        while chunk := reply.read(1 << 20):
            length += len(chunk)
        connection.close()
        return length

    def each(self, work: Work, first: int, count: int) -> None:
        """Sends `count` writes, and fails unless all succeed."""
        self._wrk(work, first, count, LONGEST_WAIT_SECONDS, pause=0)

    def rate(self, work: Work, first: int, count: int, seconds: int) -> Rate:
        # Pausing costs wrk a little for each request, which only reads are quick enough to notice.
        pause = 0 if work.method == "GET" else HANDSHAKE_SECONDS
        result = json.loads(self._wrk(work, first, count, seconds + pause, pause).splitlines()[-1])
        if result["errors"]:
            raise OSError(f"{result['errors']} of {work.method} {work.path} failed")
        return Rate(result["requests"] / (result["seconds"] - pause), result["p99_ms"])

    def _wrk(self, work: Work, first: int, count: int, seconds: int, pause: int) -> str:
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout", "60s"]
        headers = HEADERS | {"Authorization": f"Bearer {work.token}"}
        command += [f"-H{name}: {value}" for name, value in headers.items()]
        command += ["-s", str(Path(__file__).with_name("load.lua")), f"https://127.0.0.1:{self.port}"]
        command += ["--", work.method, work.path, work.body, *map(str, (first, count, work.spread, pause))]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_reply(connection: HTTPConnection) -> bytes:
    reply = connection.getresponse()
    body = reply.read()
    if reply.status not in (200, 201, 204):
        raise OSError(f"answered {reply.status}: {body[:500]!r}")
    return body
