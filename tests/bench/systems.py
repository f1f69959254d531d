"""The systems under test, each on a fresh directory, with TLS, a token and durable writes."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import urllib.request
from abc import ABC, abstractmethod
from functools import partial
from pathlib import Path
from typing import Self

from client import TOKEN, Client, Work, free_port, wait_until

WORK = Path(os.environ["WORK"])
CERTIFICATE, KEY = WORK / "cert.pem", WORK / "key.pem"
INSTANCE_BYTES = 1000


def make_certificate() -> None:
    # The peer reads an EC key only in the form that `ecparam` writes.
    key = "openssl ecparam -genkey -noout -name prime256v1 -out key.pem"
    certificate = (
        "openssl req -x509 -key key.pem -subj /CN=bench -addext subjectAltName=IP:127.0.0.1 -out cert.pem"
    )
    for command in (key, certificate):
        subprocess.run(command.split(), cwd=WORK, check=True, capture_output=True)


class Processes:
    """Owns a directory and some processes, and removes them all on leaving."""

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(dir=WORK))
        self.running: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.directory)

    def spawn(self, *command: object) -> None:
        words = [str(word) for word in command]
        environment = os.environ | {"SUTLER_ADMIN_TOKEN": TOKEN}
        with (WORK / f"{Path(words[0]).name}.log").open("wb") as log:
            self.running.append(subprocess.Popen(words, stdout=log, stderr=log, env=environment))

    def kill(self) -> None:
        while self.running:
            process = self.running.pop()
            process.kill()
            process.wait()

    def memory_mib(self, field: str = "VmRSS") -> float:
        statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in self.running]
        return sum(int(status.split(f"{field}:")[1].split()[0]) for status in statuses) / 1024


class InstantBroker(Processes):
    """nginx giving fixed replies, so that the broker's share of the two cores is small."""

    def __init__(self) -> None:
        super().__init__()
        self.port = free_port()
        costs = [{"amount": {"usd": 9.99}, "unit": "MONTHLY"}]
        plan = {"id": "small-id", "name": "small", "description": "Small", "metadata": {"costs": costs}}
        service = {"id": "kv-id", "name": "kv", "description": "Buckets", "bindable": True}
        catalog = json.dumps({"services": [service | {"plans": [plan]}]})
        credentials = json.dumps({"credentials": {"uri": "kv://bucket.example.com", "token": "t" * 40}})
        (self.directory / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{ access_log off; keepalive_requests 10000000; server {{
                listen 127.0.0.1:{self.port};
                location = /calls {{ stub_status; }}
                location = /v2/catalog {{ return 200 '{catalog}'; }}
                location = /refusing/v2/catalog {{ return 200 '{catalog}'; }}
                location /refusing/ {{ return 400 '{{}}'; }}
                location ~ /service_bindings/ {{ return 200 '{credentials}'; }}
                location / {{ return 200 '{{}}'; }}
            }} }}""")
        self.spawn("/usr/sbin/nginx", "-p", self.directory, "-c", "nginx.conf", "-e", "stderr")
        self.times_asked = 0

    def calls(self) -> int:
        self.times_asked += 1
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/calls") as reply:
            return int(reply.read().splitlines()[2].split()[2]) - self.times_asked


class FixedReplies(Processes):
    """nginx sending an instance's worth of bytes over TLS, or a list's worth. No server can do much better."""

    def __init__(self, instance_bytes: int, list_bytes: int) -> None:
        super().__init__()
        self.client = Client(CERTIFICATE)
        (self.directory / "list").write_bytes(b"x" * list_bytes)
        (self.directory / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{ access_log off; keepalive_requests 10000000; server {{
                listen 127.0.0.1:{self.client.port} ssl; ssl_protocols TLSv1.3;
                ssl_certificate {CERTIFICATE}; ssl_certificate_key {KEY};
                location = /list {{ root {self.directory}; output_buffers 2 1m; }}
                location / {{ return 200 '{"x" * instance_bytes}'; }}
            }} }}""")
        self.spawn("/usr/sbin/nginx", "-p", self.directory, "-c", "nginx.conf", "-e", "stderr")
        wait_until("nginx", partial(self.client.answers, "/"))


class System(Processes, ABC):
    api_version: str

    def __init__(self) -> None:
        super().__init__()
        self.client = Client(CERTIFICATE)

    @abstractmethod
    def launch(self) -> None: ...

    @abstractmethod
    def furnish(self, broker: InstantBroker) -> None:
        """Makes it ready to take instances."""

    @abstractmethod
    def catch_up(self) -> None:
        """Waits for the work that writes have left behind."""

    def start(self) -> None:
        self.launch()

        def is_ready() -> bool:
            if any(process.poll() is not None for process in self.running):
                raise RuntimeError("a server exited")
            return self.client.answers("/readyz")

        wait_until("the server to be ready", is_ready, pause=0.002)

    def path(self, plural: str, namespace: str = "default") -> str:
        return f"/apis/{self.api_version}/namespaces/{namespace}/{plural}"

    def create(
        self,
        stem: str,
        paused: bool,
        namespace: str = "default",
        spread: int = 1,
        labels: dict[str, str] | None = None,
    ) -> Work:
        parameters = {"region": "eu-west", "size": 5, "notes": ""}
        metadata = {"name": f"{stem}-@N@", "annotations": {"sutler/paused": str(paused).lower()}}
        instance = {
            "apiVersion": self.api_version,
            "kind": "ServiceInstance",
            "metadata": {**metadata, "labels": labels} if labels else metadata,
            "spec": {"class": "kv", "plan": "small", "parameters": parameters},
        }
        # Random, so that nothing on the way can compress it.
        parameters["notes"] = os.urandom((INSTANCE_BYTES - len(json.dumps(instance))) // 2).hex()
        return Work("POST", self.path("serviceinstances", namespace), json.dumps(instance), spread)


class Sutler(System):
    api_version = "sutler/v1"

    def __init__(self, postgres_url: str | None = None) -> None:
        super().__init__()
        self.store = "sled"
        if postgres_url:
            database = self.directory.name.lower()
            subprocess.run(["psql", "-qXc", f"CREATE DATABASE {database}", postgres_url], check=True)
            self.store = f"{postgres_url.rsplit('/', 1)[0]}/{database}"

    def launch(self) -> None:
        self.spawn(
            *(os.environ["SUTLER_BIN"], "serve", "--data-dir", self.directory, "--store", self.store),
            *("--listen", f"127.0.0.1:{self.client.port}", "--tls-cert", CERTIFICATE, "--tls-key", KEY),
        )

    def furnish(self, broker: InstantBroker) -> None:
        spec = {"url": f"http://127.0.0.1:{broker.port}", "relistInterval": "0s"}
        self.client.send("PUT", "/apis/sutler/v1/brokers/instant?wait=60", {"spec": spec})

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.running[0].pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def metric(self, series: str) -> float:
        """The sum of the series that match a regular expression."""
        text = self.client.send("GET", "/metrics").decode()
        return sum(map(float, re.findall(rf"^sutler_{series}\S* (\S+)$", text, re.MULTILINE)))

    def wait_until_ready(self, kind: str, count: int, pause: float = 0.05) -> None:
        series = rf'objects_by_condition{{kind="{kind}",condition="Ready"'
        wait_until(f"{count} to be ready", lambda: self.metric(series) >= count, pause)

    def catch_up(self) -> None:
        wait_until(
            "the queue to empty", lambda: self.metric(r'queue_depth\S*"(?:ready|running)"') == 0, pause=0.1
        )


class Peer(System):
    """kube-apiserver on etcd, with a schemaless CRD, no controller and its throttles off."""

    api_version = "bench.example.com/v1"

    def launch(self) -> None:
        etcd, etcd_peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        tokens = self.directory / "tokens.csv"
        tokens.write_text(f"{TOKEN},admin,admin,system:masters\n")
        self.spawn(
            *("etcd", "--data-dir", self.directory / "etcd", "--listen-peer-urls", etcd_peer),
            *("--listen-client-urls", etcd, "--advertise-client-urls", etcd),
        )
        self.spawn(
            *("kube-apiserver", f"--etcd-servers={etcd}", f"--secure-port={self.client.port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *("--endpoint-reconciler-type=none", f"--token-auth-file={tokens}"),
            *(f"--tls-cert-file={CERTIFICATE}", f"--tls-private-key-file={KEY}"),
            *(f"--service-account-key-file={KEY}", f"--service-account-signing-key-file={KEY}"),
            *("--service-account-issuer=https://127.0.0.1", "--enable-priority-and-fairness=false"),
            *("--max-requests-inflight=0", "--max-mutating-requests-inflight=0"),
        )

    def furnish(self, broker: InstantBroker) -> None:
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "serviceinstances.bench.example.com"},
            "spec": {
                "group": "bench.example.com",
                "scope": "Namespaced",
                "names": {"plural": "serviceinstances", "kind": "ServiceInstance"},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }
        self.client.send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        for path in (self.path("serviceinstances"), "/api/v1/namespaces/default"):
            wait_until(path, partial(self.client.answers, path))

    def catch_up(self) -> None:
        """It has no controller, so a write leaves nothing behind."""
