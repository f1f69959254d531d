"""A broker on the openbrokerapi library that makes real PostgreSQL databases and roles.

An instance is a database and the role that owns it; its plan is the database's connection limit.
A binding is a login that acts as the owner, so tables outlive the credentials that made them.
The plan `roomy` works in the background. Passwords are shown once: bindings cannot be fetched.

Usage: broker.py POSTGRES_URL PORT PASSWORD
"""

import secrets
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg
from openbrokerapi import api, errors
from openbrokerapi import service_broker as osb
from openbrokerapi.auth import BrokerCredentials
from openbrokerapi.catalog import ServicePlan
from psycopg import sql

SERVICE_ID = "postgresql-id"
CONNECTION_LIMITS = {"snug-id": 5, "roomy-id": 50}
BACKGROUND_PLAN = "roomy-id"


def database_name(instance_id: str) -> str:
    return f"db_{instance_id}"


def login_name(binding_id: str) -> str:
    return f"login_{binding_id}"


class PostgresBroker(osb.ServiceBroker):
    def __init__(self, url: str) -> None:
        self.url = url
        self.worker = ThreadPoolExecutor(max_workers=1)
        self.operations: dict[str, Future[None]] = {}

    def catalog(self) -> osb.Service:
        plans = [
            ServicePlan(plan, plan.removesuffix("-id"), f"Up to {limit} connections")
            for plan, limit in CONNECTION_LIMITS.items()
        ]
        return osb.Service(
            id=SERVICE_ID,
            name="postgresql",
            description="A database on a shared PostgreSQL server",
            bindable=True,
            plans=plans,
            plan_updateable=True,
            instances_retrievable=True,
        )

    def provision(
        self, instance_id: str, details: osb.ProvisionDetails, async_allowed: bool, **_: object
    ) -> osb.ProvisionedServiceSpec:
        running = self.running(instance_id)
        if plan_id := self.plan_of(instance_id):
            if plan_id != details.plan_id:
                raise errors.ErrInstanceAlreadyExists
            if not running:
                return osb.ProvisionedServiceSpec(osb.ProvisionState.IDENTICAL_ALREADY_EXISTS)
        operation = running or self.carry_out(
            instance_id,
            details.plan_id,
            async_allowed,
            lambda: self.execute(
                "CREATE ROLE {db}",
                "CREATE DATABASE {db} OWNER {db} CONNECTION LIMIT {limit}",
                db=sql.Identifier(database_name(instance_id)),
                limit=sql.Literal(CONNECTION_LIMITS[details.plan_id]),
            ),
        )
        if operation:
            return osb.ProvisionedServiceSpec(osb.ProvisionState.IS_ASYNC, operation=operation)
        return osb.ProvisionedServiceSpec()

    def update(
        self, instance_id: str, details: osb.UpdateDetails, async_allowed: bool, **_: object
    ) -> osb.UpdateServiceSpec:
        plan_id = details.plan_id or self.get_instance(instance_id).plan_id
        operation = self.carry_out(
            instance_id,
            plan_id,
            async_allowed,
            lambda: self.execute(
                "ALTER DATABASE {db} CONNECTION LIMIT {limit}",
                db=sql.Identifier(database_name(instance_id)),
                limit=sql.Literal(CONNECTION_LIMITS[plan_id]),
            ),
        )
        return osb.UpdateServiceSpec(bool(operation), operation)

    def deprovision(self, instance_id: str, async_allowed: bool, **_: object) -> osb.DeprovisionServiceSpec:
        operation = self.carry_out(
            instance_id,
            self.get_instance(instance_id).plan_id,
            async_allowed,
            lambda: self.execute(
                "DROP DATABASE {db} WITH (FORCE)",
                "DROP ROLE {db}",
                db=sql.Identifier(database_name(instance_id)),
            ),
        )
        return osb.DeprovisionServiceSpec(bool(operation), operation)

    def get_instance(self, instance_id: str, **_: object) -> osb.GetInstanceDetailsSpec:
        plan_id = self.plan_of(instance_id)
        if not plan_id:
            raise errors.ErrInstanceDoesNotExist
        return osb.GetInstanceDetailsSpec(SERVICE_ID, plan_id)

    def last_operation(self, operation_data: str, **_: object) -> osb.LastOperation:
        operation = self.operations[operation_data]
        if not operation.done():
            return osb.LastOperation(osb.OperationState.IN_PROGRESS, "running SQL")
        if error := operation.exception():
            return osb.LastOperation(osb.OperationState.FAILED, str(error))
        return osb.LastOperation(osb.OperationState.SUCCEEDED)

    def bind(self, instance_id: str, binding_id: str, **_: object) -> osb.Binding:
        database, login = database_name(instance_id), login_name(binding_id)
        password = secrets.token_hex(16)
        try:
            self.execute(
                "CREATE ROLE {login} LOGIN PASSWORD {password} IN ROLE {db}",
                "ALTER ROLE {login} SET ROLE {db}",
                db=sql.Identifier(database),
                login=sql.Identifier(login),
                password=sql.Literal(password),
            )
        except psycopg.errors.DuplicateObject:
            return osb.Binding(osb.BindState.IDENTICAL_ALREADY_EXISTS)
        server = urlsplit(self.url)
        host, port = server.hostname, server.port
        uri = f"postgres://{login}:{password}@{host}:{port}/{database}"
        return osb.Binding(credentials={"uri": uri, "username": login, "port": port})

    def unbind(self, binding_id: str, **_: object) -> osb.UnbindSpec:
        try:
            self.execute("DROP ROLE {login}", login=sql.Identifier(login_name(binding_id)))
        except psycopg.errors.UndefinedObject as error:
            raise errors.ErrBindingDoesNotExist from error
        return osb.UnbindSpec(is_async=False)

    def running(self, instance_id: str) -> str | None:
        """The operation on an instance that has not ended yet."""
        unfinished = (name for name, job in self.operations.items() if not job.done())
        return next((name for name in unfinished if name.endswith(instance_id)), None)

    def carry_out(
        self, instance_id: str, plan_id: str, async_allowed: bool, work: Callable[[], None]
    ) -> str | None:
        """Does the work now, or starts it and gives the operation to poll."""
        if plan_id != BACKGROUND_PLAN:
            work()
            return None
        if not async_allowed:
            raise errors.ErrAsyncRequired
        # These characters come back whole only if the platform encodes them.
        operation = f"job #{len(self.operations)} a&b=c+d {instance_id}"
        self.operations[operation] = self.worker.submit(work)
        return operation

    def execute(self, *statements: str, **parts: sql.Composable) -> None:
        with psycopg.connect(self.url, autocommit=True) as connection:
            for statement in statements:
                connection.execute(sql.SQL(statement).format(**parts))

    def plan_of(self, instance_id: str) -> str | None:
        query = "SELECT datconnlimit FROM pg_database WHERE datname = %s"
        with psycopg.connect(self.url) as connection:
            row = connection.execute(query, [database_name(instance_id)]).fetchone()
        plans = (plan for plan, limit in CONNECTION_LIMITS.items() if row == (limit,))
        return next(plans, None)


def main() -> None:
    url, port, password = sys.argv[1:]
    credentials = BrokerCredentials("platform", password)
    api.serve(PostgresBroker(url), credentials, host="127.0.0.1", port=int(port))


if __name__ == "__main__":
    main()
