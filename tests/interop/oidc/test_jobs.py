"""The manual's recipes, given tokens with the claims that each system's own documentation lists.

The issuer is a stand-in on loopback, over https with `caBundle`. The tokens are signed by PyJWT.
"""

import json
import ssl
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import CERTIFICATE, SERVER, Caller, Json, SigningKey, recipe

AUDIENCE = "https://sutler.example.com"
ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"]
KEYS = {algorithm: SigningKey(algorithm, f"key-{algorithm}") for algorithm in ALGORITHMS}
ORDERER = [{"role": "orderer", "namespaces": ["shop"]}]

# https://docs.github.com/en/actions/reference/security/oidc
GITHUB: Json = {
    "sub": "repo:acme/shop:ref:refs/heads/main",
    "aud": AUDIENCE,
    "ref": "refs/heads/main",
    "ref_type": "branch",
    "head_ref": "",
    "base_ref": "",
    "repository": "acme/shop",
    "repository_id": "74",
    "repository_owner": "acme",
    "repository_owner_id": "9",
    "repository_visibility": "private",
    "event_name": "push",
    "run_id": "1001",
    "run_attempt": "1",
    "runner_environment": "github-hosted",
    "job_workflow_ref": "acme/shop/.github/workflows/deploy.yml@refs/heads/main",
}
# doc/ci/secrets/id_token_authentication.md in GitLab's source. Its flags are strings.
GITLAB: Json = {
    "sub": "project_path:acme/shop:ref_type:branch:ref:main",
    "aud": AUDIENCE,
    "namespace_id": "9",
    "namespace_path": "acme",
    "project_id": "20",
    "project_path": "acme/shop",
    "user_identities": [{"provider": "github", "extern_uid": "5"}],
    "pipeline_id": "1001",
    "pipeline_source": "push",
    "ref": "main",
    "ref_type": "branch",
    "ref_path": "refs/heads/main",
    "ref_protected": "true",
    "runner_id": 3,
    "runner_environment": "gitlab-hosted",
}
# https://kubernetes.io/docs/reference/access-authn-authz/service-accounts-admin/
KUBERNETES: Json = {
    "sub": "system:serviceaccount:shop:app",
    "aud": [AUDIENCE],
    "kubernetes.io": {
        "namespace": "shop",
        "node": {"name": "worker-1", "uid": "00000000-0000-4000-8000-000000000001"},
        "pod": {"name": "app-0", "uid": "00000000-0000-4000-8000-000000000002"},
        "serviceaccount": {"name": "app", "uid": "00000000-0000-4000-8000-000000000003"},
    },
}


class Discovery(BaseHTTPRequestHandler):
    """Each first part of a path is an issuer. Like theirs, its document offers no way to sign in."""

    def do_GET(self) -> None:
        issuer = f"https://{self.headers['Host']}/{self.path.split('/')[1]}"
        keys = {"keys": [key.jwk() for key in KEYS.values()]}
        metadata = {"issuer": issuer, "jwks_uri": f"{issuer}/jwks", "response_types_supported": ["id_token"]}
        body = json.dumps(keys if self.path.endswith("/jwks") else metadata).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def issuers(admin: Caller) -> Iterator[str]:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Discovery)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(CERTIFICATE, CERTIFICATE.with_suffix(".key"))
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"https://127.0.0.1:{server.server_port}"
    for name in ("github", "gitlab", "cluster"):
        trust = f"  caBundle: {json.dumps(CERTIFICATE.read_text())}\n"
        admin.run("apply -f -", recipe(name, f"{url}/{name}") + trust)
        admin.run(f"wait identityprovider/{name}")
    yield url
    server.shutdown()


def token(issuer: str, claims: Json, algorithm: str = "RS256") -> str:
    now = int(time.time())
    standard = {"iss": issuer, "jti": "1", "iat": now, "nbf": now - 5, "exp": now + 600}
    return KEYS[algorithm].sign(standard | claims, {"x5t": "a-thumbprint"})


@pytest.mark.parametrize(
    ("name", "claims", "strangers"),
    [
        ("github", GITHUB, [{"repository_id": "75"}, {"ref": "refs/pull/1/merge"}]),
        ("gitlab", GITLAB, [{"project_id": "21"}, {"ref_protected": "false"}]),
    ],
)
def test_only_the_named_projects_trusted_branch_orders(
    issuers: str, tmp_path: Path, name: str, claims: Json, strangers: list[Json]
) -> None:
    def job(changes: Json) -> Caller:
        return Caller.with_token(tmp_path, token(f"{issuers}/{name}", claims | changes))

    assert job({}).json("whoami") == {"account": f"{name}:{claims['sub']}", "grants": ORDERER}
    job({}).run(f"provision {name} -n shop --class kv --plan small --wait")
    for changes in strangers:
        assert job(changes).json("whoami")["grants"] == []
    assert "audience" in job({"aud": "https://github.com/acme"}).refused("whoami")


def test_a_pod_reads_only_its_own_binding_with_a_token_from_a_file(
    issuers: str, admin: Caller, tmp_path: Path
) -> None:
    admin.run("provision db -n shop --class kv --plan small --wait")
    for binding in ("app", "other"):
        admin.run(f"bind db -n shop --name {binding} --wait")
    file = tmp_path / "token"
    file.write_text(token(f"{issuers}/cluster", KUBERNETES))
    pod = Caller(tmp_path, SUTLER_SERVER=SERVER, SUTLER_CA_FILE=str(CERTIFICATE), SUTLER_TOKEN_FILE=str(file))
    assert pod.json("credentials app -n shop") == admin.json("credentials app -n shop")
    pod.run("run -n shop --binding app -- true")
    assert "may not" in pod.refused("credentials other -n shop")

    system = KUBERNETES["kubernetes.io"] | {"namespace": "sutler-system"}
    file.write_text(token(f"{issuers}/cluster", KUBERNETES | {"kubernetes.io": system}))
    assert pod.json("whoami")["grants"] == []


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_tells_a_true_signature_from_a_false_one(
    issuers: str, tmp_path: Path, algorithm: str
) -> None:
    genuine, other = (token(f"{issuers}/github", GITHUB | {"run_id": run}, algorithm) for run in "12")
    assert Caller.with_token(tmp_path, genuine).json("whoami")["grants"] == ORDERER
    forged = genuine.rpartition(".")[0] + "." + other.rpartition(".")[2]
    assert "signature" in Caller.with_token(tmp_path, forged).refused("whoami")
