"""The running containers: how to call them, by ports on 127.0.0.1, and how to make them fail."""

import base64
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

PROJECT = os.environ["COMPOSE_PROJECT_NAME"]
NETWORK = f"{PROJECT}_default"
NO_ANSWER = (OSError, HTTPException)


@dataclass(frozen=True)
class Reply:
    status: int  # 0 when there was no answer
    text: str

    def json(self) -> Json:
        """Empty for anything but a JSON object, such as the balancer's own error page."""
        body: Json = json.loads(self.text) if self.text.startswith("{") else {}
        return body


@dataclass(frozen=True)
class Service:
    name: str
    port: int
    authorization: str = f"Bearer {os.environ['SUTLER_TOKEN']}"

    def _send(self, method: str, path: str, body: Json | None, connection: HTTPConnection) -> None:
        headers = {"Authorization": self.authorization, "Content-Type": "application/json"}
        url = path if path.startswith("/") else f"/apis/sutler/v1/{path}"
        connection.request(method, url, None if body is None else json.dumps(body), headers)

    def call(self, method: str, path: str, body: Json | None = None, timeout: float = 3) -> Reply:
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout)) as connection:
                self._send(method, path, body, connection)
                response = connection.getresponse()
                return Reply(response.status, response.read().decode())
        except NO_ANSWER as error:
            return Reply(0, repr(error))

    def items(self, path: str) -> list[Json]:
        items: list[Json] = wait_for(
            f"a list of {path}", lambda: self.call("GET", path, timeout=20).json().get("items")
        )
        return items

    def watch(self, path: str) -> Iterator[Json]:
        """The events until the watch ends, however it does. A refusal reads as an ERROR event."""
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=3)) as connection:
                self._send("GET", path, None, connection)
                response = connection.getresponse()
                if response.status != 200:
                    yield {"type": "ERROR", "object": {"code": response.status}}
                    return
                while (line := response.readline()).endswith(b"\n"):
                    yield json.loads(line)
        except NO_ANSWER:
            return

    def leads(self) -> bool:
        """Only the replica that reconciles has queues to report."""
        return "\nsutler_queue_depth{" in self.call("GET", "/metrics").text

    def is_ready(self) -> bool:
        return self.call("GET", "/readyz").status == 200


BROKER_LOGIN = {"username": "demo", "password": os.environ["BROKER_PASSWORD"]}
_basic = base64.b64encode(":".join(BROKER_LOGIN.values()).encode()).decode()
BROKER = Service("broker", int(os.environ["BROKER_PORT"]), f"Basic {_basic}")
BALANCER = Service("balancer", int(os.environ["SERVER_PORT"]))
REPLICAS = [Service(f"replica-{n}", int(os.environ[f"REPLICA_{n}_PORT"])) for n in (1, 2, 3)]


def docker(*arguments: str) -> str:
    return subprocess.run(
        ["docker", *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


def container(service: str) -> str:
    labels = {"project": PROJECT, "service": service}
    filters = (f"--filter=label=com.docker.compose.{key}={value}" for key, value in labels.items())
    return docker("ps", "--all", "--quiet", *filters)


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = 60) -> T:
    """Asks until the probe gives something other than None or False."""
    deadline = time.monotonic() + seconds
    while (found := probe()) is None or found is False:
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)
    return found
