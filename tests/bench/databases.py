"""The database servers on which the credentials benchmark makes logins. Each has its stock settings."""

import os
import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable
from statistics import median
from urllib.parse import quote, unquote, urlsplit

from client import free_port, wait_until
from systems import WORK, Processes

ADMIN = {"username": "sutler", "password": "benchmark-admin"}


class Database(Processes, ABC):
    """A running server that has the admin."""

    kind: str
    """Sutler's class, which is also a URL's scheme."""
    address: str

    @abstractmethod
    def prepare_for_vault(self) -> tuple[dict[str, str], str]:
        """Makes the database sutler_vault. Gives Vault's settings, and its commands for a login."""

    @abstractmethod
    def sign_in(self, url: str) -> None:
        """Fails unless the login works."""

    def url_of_vault_login(self, username: str, password: str) -> str:
        return f"{self.kind}://{username}:{quote(password)}@{self.address}/sutler_vault"

    def share_of_create(self, provision_ms: float) -> str:
        """In words, if the server logs it."""
        return ""

    @abstractmethod
    def settle(self) -> None:
        """Finishes the writing that much work has left to do."""


def psql(url: str, *commands: str) -> None:
    options = [word for command in commands for word in ("-c", command)]
    subprocess.run(["psql", "-XAtq", "-o", os.devnull, "-v", "ON_ERROR_STOP=1", *options, url], check=True)


class Postgres(Database):
    kind = "postgresql"

    def __init__(self) -> None:
        super().__init__()
        self.superuser, self.address = os.environ["POSTGRES_URL"], f"127.0.0.1:{os.environ['POSTGRES_PORT']}"
        psql(
            self.superuser,
            f"CREATE ROLE sutler LOGIN CREATEDB CREATEROLE PASSWORD '{ADMIN['password']}'",
            "ALTER ROLE sutler SET log_min_duration_statement = 2",
        )

    def prepare_for_vault(self) -> tuple[dict[str, str], str]:
        psql(self.superuser, "CREATE ROLE vault ADMIN sutler", "CREATE DATABASE sutler_vault OWNER vault")
        url = "postgresql://{{username}}:{{password}}@" + self.address + "/postgres?sslmode=disable"
        settings = {
            "plugin_name": "postgresql-database-plugin",
            "connection_url": url,
            "password_authentication": "scram-sha-256",
        }
        return settings, """CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' IN ROLE vault"""

    def sign_in(self, url: str) -> None:
        psql(url, "SELECT 1")

    def share_of_create(self, provision_ms: float) -> str:
        log = (WORK / "postgres.log").read_text()
        create = median(map(float, re.findall(r"duration: (\S+) ms +statement: CREATE DATABASE", log)))
        return f", {create / provision_ms:.0%} of it CREATE DATABASE"

    def settle(self) -> None:
        psql(self.superuser, "CHECKPOINT")


class Mysql(Database):
    kind = "mysql"
    server: tuple[str, ...] = ("mysqld", "--no-defaults", "--mysqlx=0")
    initialize: tuple[str, ...] = ("mysqld", "--no-defaults", "--initialize-insecure")
    right_to_kill = "CONNECTION_ADMIN"

    def __init__(self) -> None:
        super().__init__()
        port, self.socket = free_port(), f"--socket={self.directory}/socket"
        self.address = f"127.0.0.1:{port}"
        common = ("--user=root", f"--datadir={self.directory}/data", "--skip-name-resolve")
        subprocess.run([*self.initialize, *common], check=True, capture_output=True)
        self.spawn(*self.server, *common, "--bind-address=127.0.0.1", f"--port={port}", self.socket)
        wait_until("the server", (self.directory / "socket").exists)
        self.as_root(
            f"""CREATE USER sutler IDENTIFIED BY '{ADMIN["password"]}';
            GRANT CREATE USER, PROCESS, {self.right_to_kill} ON *.* TO sutler;
            GRANT ALL ON `sutler%`.* TO sutler WITH GRANT OPTION;
            GRANT SELECT ON mysql.* TO sutler"""
        )

    def as_root(self, commands: str) -> None:
        subprocess.run(["mariadb", "--no-defaults", self.socket, "-uroot", "-e", commands], check=True)

    def prepare_for_vault(self) -> tuple[dict[str, str], str]:
        self.as_root("CREATE DATABASE sutler_vault")
        url = "{{username}}:{{password}}@tcp(" + self.address + ")/"
        create = (
            "CREATE USER '{{name}}' IDENTIFIED BY '{{password}}'; GRANT ALL ON sutler_vault.* TO '{{name}}'"
        )
        return {"plugin_name": "mysql-database-plugin", "connection_url": url}, create

    def sign_in(self, url: str) -> None:
        parts = urlsplit(url)
        place = (f"-h{parts.hostname}", f"-P{parts.port}", f"-u{parts.username}", parts.path[1:])
        environment = os.environ | {"MYSQL_PWD": unquote(parts.password or "")}
        subprocess.run(["mariadb", "--no-defaults", *place, "-e", "DO 1"], check=True, env=environment)

    def settle(self) -> None:
        self.as_root("FLUSH TABLES")


class Mariadb(Mysql):
    server = ("/usr/sbin/mariadbd", "--no-defaults")
    initialize = ("mariadb-install-db", "--no-defaults", "--auth-root-authentication-method=normal")
    right_to_kill = "CONNECTION ADMIN"


DATABASES: dict[str, Callable[[], Database]] = {"postgresql": Postgres, "mariadb": Mariadb, "mysql": Mysql}
