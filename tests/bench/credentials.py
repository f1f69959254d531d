"""Times the PostgreSQL or MySQL driver beside Vault's database secrets engine, on one server and with one admin."""

import argparse
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from itertools import count
from statistics import median
from typing import Any

from client import HEADERS, TOKEN, free_port, read_reply, seconds_of, wait_until
from databases import ADMIN, DATABASES, Database
from systems import Processes

LOGINS_BY_EACH_CLIENT = 20
API = "/apis/sutler/v1"


class Issuer(Processes, ABC):
    """A server on plain HTTP that hands out logins."""

    def __init__(self, database: Database) -> None:
        super().__init__()
        self.database, self.port = database, free_port()

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port)

    def send(self, method: str, path: str, body: Any = None, over: HTTPConnection | None = None) -> Any:
        connection = over or self.connect()
        connection.request(method, path, body and json.dumps(body).encode(), HEADERS)
        return json.loads(read_reply(connection) or "null")

    def wait_for(self, path: str) -> None:
        def answers() -> bool:
            try:
                connection = self.connect()
                connection.request("GET", path, None, HEADERS)
                return connection.getresponse().status == 200
            except OSError:
                return False

        wait_until(path, answers)

    @abstractmethod
    def new_login(self, connection: HTTPConnection) -> str:
        """Its URL."""

    def logins_a_second(self, clients: int) -> float:
        urls: list[str] = []

        def ask(connection: HTTPConnection) -> None:
            urls.extend([self.new_login(connection) for _ in range(LOGINS_BY_EACH_CLIENT)])

        with ThreadPoolExecutor(clients) as pool:
            seconds = seconds_of(lambda: list(pool.map(ask, [self.connect() for _ in range(clients)])))
            list(pool.map(self.database.sign_in, urls))
        return len(set(urls)) / seconds


class Vault(Issuer):
    """In its dev mode, which writes nothing to disk."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        flags = ("-dev", "-dev-no-store-token", f"-dev-root-token-id={TOKEN}")
        self.spawn("vault", "server", *flags, f"-dev-listen-address=127.0.0.1:{self.port}")
        self.wait_for("/v1/sys/mounts/secret")
        self.send("POST", "/v1/sys/mounts/database", {"type": "database"})
        server, create = database.prepare_for_vault()
        options = {"allowed_roles": "*", "max_open_connections": 8}
        self.send("POST", "/v1/database/config/main", server | options | ADMIN)
        self.send("POST", "/v1/database/roles/app", {"db_name": "main", "creation_statements": [create]})

    def new_login(self, connection: HTTPConnection) -> str:
        login = self.send("GET", "/v1/database/creds/app", over=connection)["data"]
        return self.database.url_of_vault_login(login["username"], login["password"])


class Sutler(Issuer):
    def __init__(self, database: Database, settings: dict[str, Any]) -> None:
        super().__init__(database)
        self.numbers = count()
        flags = ("--data-dir", self.directory, "--listen", f"127.0.0.1:{self.port}")
        self.spawn(os.environ["SUTLER_BIN"], "serve", *flags)
        self.wait_for("/readyz")
        self.send("PUT", f"{API}/namespaces/sutler-system/secrets/main", {"values": ADMIN})
        spec = {
            "url": f"{database.kind}://{database.address}?sslmode=disable",
            "auth": {"secretRef": {"name": "main"}},
            "driver": {"plans": [{"name": "standard", "settings": settings}]},
        }
        self.send("PUT", f"{API}/brokers/main?wait=60", {"spec": spec})
        self.instance = self.provision()

    def provision(self) -> str:
        name = f"db{next(self.numbers)}"
        path = f"{API}/namespaces/shop/serviceinstances/{name}?wait=60"
        self.send("PUT", path, {"spec": {"class": self.database.kind}})
        return name

    def new_login(self, connection: HTTPConnection, instance: str = "") -> str:
        path = f"{API}/namespaces/shop/servicebindings/app{next(self.numbers)}"
        self.send("PUT", path, {"spec": {"instanceRef": {"name": instance or self.instance}}}, connection)
        return str(self.send("GET", f"{path}/credentials?wait=60", over=connection)["uri"])

    def add_tenant(self, _: int) -> None:
        instance, connection = self.provision(), self.connect()
        for _ in range(2):
            self.new_login(connection, instance)


def median_ms(work: Callable[[], object]) -> float:
    return 1000 * median(seconds_of(work) for _ in range(41))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", nargs="?", choices=DATABASES, default="postgresql")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--databases", type=int, default=1000, help="with two logins each; 8 MB of disk each")
    parser.add_argument("--settings", type=json.loads, default={}, help="the plan's, as JSON")
    arguments = parser.parse_args()
    with DATABASES[arguments.server]() as database, Sutler(database, arguments.settings) as sutler:
        bind = partial(sutler.new_login, sutler.connect())
        bind_at_first = median_ms(bind)
        provision = median_ms(sutler.provision)
        print(f"A provision: {provision:.1f} ms{database.share_of_create(provision)}")

        with Vault(database) as vault:
            for clients in (1, 8):
                rounds = [
                    (sutler.logins_a_second(clients), vault.logins_a_second(clients))
                    for _ in range(arguments.rounds)
                ]
                ours, theirs = map(median, zip(*rounds, strict=True))
                print(
                    f"Logins a second, {clients} at once: {ours:.0f}; Vault {theirs:.0f}; {ours / theirs:.1f} times"
                )

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(sutler.add_tenant, range(arguments.databases)))
        database.settle()
        bind_at_last = median_ms(partial(sutler.new_login, sutler.connect()))
        print(
            f"A bind: {bind_at_first:.1f} ms; {bind_at_last:.1f} ms with {arguments.databases} more databases"
        )


if __name__ == "__main__":
    main()
