"""Reads with a JWT that the server has seen before, against reads with one of its own tokens."""

import argparse
import base64
import json
import os
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

from client import Work
from systems import WORK, InstantBroker, Sutler, make_certificate

API = "/apis/sutler/v1"
ISSUER_KEY = str(WORK / "issuer.pem")
INSTANCES = 1_000
# A caller has only its share of the processors until the others have been silent for 2 seconds.
ALONE_AFTER_SECONDS = 2.5
GRANT = {"role": "developer", "namespaces": ["default", "default-*"]}
# With its signature, that makes a token of about 1 KB, as a company's is.
GROUPS = [f"group-number-{number}" for number in range(15)]


def openssl(*arguments: str, given: bytes = b"") -> bytes:
    return subprocess.run(["openssl", *arguments], input=given, check=True, capture_output=True).stdout


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Discovery(BaseHTTPRequestHandler):
    """One document serves as both the discovery document and the keys."""

    def do_GET(self) -> None:
        modulus = openssl("rsa", "-in", ISSUER_KEY, "-noout", "-modulus").decode().partition("=")[2]
        key = {"kty": "RSA", "kid": "only", "n": encode(bytes.fromhex(modulus)), "e": "AQAB"}
        url = f"http://{self.headers['Host']}"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"issuer": url, "jwks_uri": url, "keys": [key]}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def make_jwt(sutler: Sutler) -> str:
    openssl("genrsa", "-out", ISSUER_KEY, "2048")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Discovery)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    issuer = f"http://127.0.0.1:{server.server_port}"
    grant = GRANT | {"when": f'"{GROUPS[-1]}" in claims.groups'}
    spec = {"issuer": issuer, "audiences": ["sutler"], "grants": [grant]}
    sutler.client.send("PUT", f"{API}/identityproviders/corp?wait=60", {"spec": spec})
    claims = {"iss": issuer, "aud": "sutler", "sub": "bench", "groups": GROUPS, "exp": time.time() + 86_400}
    message = ".".join(encode(json.dumps(it).encode()) for it in ({"alg": "RS256", "kid": "only"}, claims))
    return f"{message}.{encode(openssl('dgst', '-sha256', '-sign', ISSUER_KEY, given=message.encode()))}"


def make_own_token(sutler: Sutler) -> str:
    sutler.client.send("PUT", f"{API}/accounts/bench", {"spec": {"grants": [GRANT]}})
    return str(json.loads(sutler.client.send("POST", f"{API}/accounts/bench/tokens", {}))["token"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=3, help="of each timed load")
    arguments = parser.parse_args()

    make_certificate()
    # Neither token is an admin's, so both would meet the limit on one caller's rate.
    os.environ["SUTLER_MAX_REQUEST_RATE"] = "1000000"
    with InstantBroker() as broker, Sutler() as sutler:
        sutler.start()
        sutler.furnish(broker)
        sutler.client.each(sutler.create("kept", paused=True), 0, INSTANCES)
        sutler.catch_up()
        tokens = {"An Account's token": make_own_token(sutler), "A JWT": make_jwt(sutler)}
        rates: dict[str, list[float]] = {name: [] for name in tokens}
        costs: dict[str, list[float]] = {name: [] for name in tokens}
        for name in list(tokens) * arguments.rounds:
            work = Work("GET", f"{sutler.path('serviceinstances')}/kept-@N@", token=tokens[name])
            answered, spent = sutler.metric("http_requests_total"), sutler.cpu_seconds()
            time.sleep(ALONE_AFTER_SECONDS)
            rates[name].append(sutler.client.rate(work, 0, INSTANCES, arguments.seconds).per_second)
            spent = sutler.cpu_seconds() - spent
            costs[name].append(spent / (sutler.metric("http_requests_total") - answered))

    own = median(costs["An Account's token"])
    print("| Token | Bytes | GETs a second, 64 connections | Server's processor time for each |")
    print("|---|---|---|---|")
    for name, token in tokens.items():
        rate, cost = median(rates[name]), median(costs[name])
        print(f"| {name} | {len(token)} | {rate:,.0f} | {cost * 1e6:,.1f} µs, {cost / own:.0%} |")


if __name__ == "__main__":
    main()
