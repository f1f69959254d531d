"""Cuts the power under a server on a loop-mounted ext4 image, and checks that it kept its word.

A cut is a kill, then a copy of the image while it is still mounted. The copy holds what had reached the
device and none of the page cache, and it becomes the next round's disk. Exits with 3 if data was lost.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

TOKEN = "power-cut-admin-token-0123456789"
SECRETS = "/apis/sutler/v1/namespaces/shop/secrets"
LISTENING = "Sutler is listening on http://"
WRITERS = 3
PATIENCE = 120
WORK = Path(os.environ["WORK"])


class Lost(Exception):
    """Something that was acknowledged is not there."""


class Disk:
    def __init__(self) -> None:
        self.image, self.folder = WORK / "image", WORK / "disk"
        self.folder.mkdir(exist_ok=True)
        self.image.unlink(missing_ok=True)
        subprocess.run(
            ["mkfs.ext4", "-q", "-b", "4096", self.image, "256M"], check=True, stdout=subprocess.DEVNULL
        )
        self.mount()

    def mount(self) -> None:
        # The journal must not commit by itself, and so make up for a sync that is missing.
        subprocess.run(["mount", "-o", "loop,commit=600,noinit_itable", self.image, self.folder], check=True)

    def close(self) -> None:
        subprocess.run(["umount", self.folder], check=True)

    def writes(self) -> tuple[int, int]:
        """How many writes the device has finished, and how many requests it is working on."""
        device = self.folder.stat().st_dev
        counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text().split()
        return int(counters[4]), int(counters[8])

    def cut(self) -> None:
        copy = WORK / "copy"
        # A copy during which the kernel wrote back is of no one moment.
        while True:
            finished, _ = self.writes()
            subprocess.run(["cp", "--sparse=always", self.image, copy], check=True)
            if self.writes() == (finished, 0):
                break
        self.close()
        copy.replace(self.image)
        self.mount()


@contextmanager
def server(disk: Disk, preload: str = "") -> Iterator[subprocess.Popen[str]]:
    """A server that has only just been started, and is killed at the end of the block."""
    command = [
        os.environ["SUTLER_BIN"],
        "serve",
        "--data-dir",
        disk.folder / "data",
        "--listen",
        "127.0.0.1:0",
    ]
    settings = {"SUTLER_ADMIN_TOKEN": TOKEN, "SUTLER_LOG_LEVEL": "warn", "LD_PRELOAD": preload}
    with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def address_of(process: subprocess.Popen[str]) -> str:
    for line in process.stdout or []:
        if line.startswith(LISTENING):
            return line.removeprefix(LISTENING).strip()
    raise Lost("the server does not start")


def call(address: str, method: str, path: str, body: object = None) -> tuple[int, Any]:
    with closing(HTTPConnection(address, timeout=PATIENCE)) as connection:
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        reply = connection.getresponse()
        return reply.status, json.load(reply)


class Client:
    """Creates, replaces and deletes Secrets. Each write has a number, from which its value follows."""

    def __init__(self, size: int) -> None:
        self.size = size
        # By name, the writes that may be the last: the acknowledged one, and any unanswered. None is absent.
        self.allowed: dict[str, set[int | None]] = {}
        self.acknowledged = 0
        self.progress = threading.Condition()

    def values(self, number: int) -> dict[str, object]:
        return {"number": number, "padding": random.Random(number).randbytes(self.size // 2).hex()}

    def write(self, address: str, writer: int, chance: random.Random) -> None:
        """Writes to this writer's own names until the server dies."""
        while True:
            name = f"w{writer}-{chance.randrange(max(2, 100_000 // self.size))}"
            allowed = self.allowed.setdefault(name, {None})
            number = None if None not in allowed and chance.random() < 0.2 else chance.getrandbits(48)
            allowed.add(number)
            method, body = ("DELETE", None) if number is None else ("PUT", {"values": self.values(number)})
            try:
                status, reply = call(address, method, f"{SECRETS}/{name}", body)
            except (OSError, HTTPException):
                return
            if status not in (200, 201):
                raise RuntimeError(f"{method} {name}: {reply}")
            self.allowed[name] = {number}
            with self.progress:
                self.acknowledged += 1
                self.progress.notify()

    def write_until_killed(self, process: subprocess.Popen[str], address: str, chance: random.Random) -> None:
        goal = self.acknowledged + chance.randint(4, max(10, 150_000 // self.size))
        with ThreadPoolExecutor(WRITERS) as pool:
            writers = [
                pool.submit(self.write, address, n, random.Random(chance.random())) for n in range(WRITERS)
            ]
            try:
                with self.progress:
                    is_reached = self.progress.wait_for(lambda: self.acknowledged >= goal, PATIENCE)
            finally:
                process.kill()
            for writer in writers:
                writer.result()
        if not is_reached:
            raise RuntimeError("the server stopped taking writes")

    def verify(self, address: str) -> None:
        status, reply = call(address, "GET", SECRETS)
        if status != 200:
            raise Lost(f"the list fails: {reply}")
        stored = {item["metadata"]["name"]: item["values"] for item in reply["items"]}
        for name, allowed in self.allowed.items():
            number = stored[name]["number"] if name in stored else None
            if number not in allowed:
                raise Lost(f"{name} holds {number or 'nothing'}, not one of {allowed}")
            if number is not None and stored[name] != self.values(number):
                raise Lost(f"{name} is damaged")
            # What has been read must last too.
            self.allowed[name] = {number}


def check(disk: Disk, client: Client, rounds: int, preload: str) -> None:
    chance = random.Random(1)
    start_up = 0.05
    for _ in range(rounds):
        with server(disk):
            time.sleep(chance.uniform(0, start_up))
        disk.cut()

        began = time.monotonic()
        with server(disk, preload) as process:
            address = address_of(process)
            start_up = time.monotonic() - began
            client.verify(address)
            client.write_until_killed(process, address, chance)
        disk.cut()
    with server(disk) as process:
        client.verify(address_of(process))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, required=True, help="the size of each object")
    parser.add_argument("--rounds", type=int, required=True)
    parser.add_argument("--preload", default="", help="a library to preload into the server that writes")
    arguments = parser.parse_args()
    client = Client(arguments.bytes)
    with closing(Disk()) as disk:
        try:
            check(disk, client, arguments.rounds, arguments.preload)
        except Lost as loss:
            print(f"lost data after {client.acknowledged} acknowledged writes: {loss}")
            return 3
    print(
        f"{arguments.rounds} cuts under writes and as many in start-up lost none of {client.acknowledged} writes"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
