"""A person signs in at Glewlwyd, with the manual's provider."""

import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

import jwt
import pytest
from glewlwyd import CLIENT_SECRET, EMAIL, Glewlwyd
from playwright.sync_api import Page, expect
from support import CERTIFICATE, SERVER, Caller, Json, SigningKey, eventually, recipe

ALICE = f"corp:{EMAIL}"
CALLBACK_PORT = os.environ["CALLBACK_PORT"]


@pytest.fixture(scope="module")
def issuer(tmp_path_factory: pytest.TempPathFactory, admin: Caller) -> Iterator[Glewlwyd]:
    glewlwyd = Glewlwyd(tmp_path_factory.mktemp("glewlwyd"))
    try:
        glewlwyd.set_up([f"{SERVER}/", f"http://127.0.0.1:{CALLBACK_PORT}/callback"])
        secret = {"kind": "Secret", "metadata": {"name": "corp"}, "values": {"clientSecret": CLIENT_SECRET}}
        admin.run("apply -n sutler-system -f -", json.dumps(secret | {"apiVersion": "sutler/v1"}))
        # A refresh gives only an access token, and Glewlwyd writes the scope as its audience.
        corp = recipe("corp", glewlwyd.issuer)
        confidential = corp.replace("[sutler]", "[sutler, openid]") + "  clientSecretRef: {name: corp}\n"
        public = (
            corp.replace("corp", "open").replace("[sutler]", "[public]").replace("ID: sutler", "ID: public")
        )
        admin.run("apply -f -", f"{confidential}---\n{public}")
        admin.run("wait identityprovider/corp identityprovider/open")
        yield glewlwyd
    finally:
        glewlwyd.stop()


@pytest.fixture
def alice(tmp_path: Path) -> Caller:
    return Caller(tmp_path, BROWSER="true", KUBECONFIG=str(tmp_path / "kubeconfig"), HOME=str(tmp_path))


def log_in(person: Caller, issuer: Glewlwyd, page: Page, flags: str) -> str:
    login = person.start(f"login {SERVER} --ca-file {CERTIFICATE} -n shop {flags}")
    try:
        assert login.stderr
        told = login.stderr.readline()
        address = re.search(r"http://\S+", told)
        assert address and address[0].startswith(issuer.url), told
        page.goto(address[0])
        issuer.sign_in(page)
        printed, complaint = login.communicate(timeout=90)
        assert login.returncode == 0, complaint
        return printed
    finally:
        login.kill()


def saved_login(person: Caller) -> Json:
    login: Json = json.loads((person.folder / "config/servers.json").read_text())["servers"][SERVER]["login"]
    return login


def wait_out(token: str) -> None:
    expiry = jwt.decode(token, options={"verify_signature": False})["exp"]
    eventually("the token to expire", lambda: time.time() > expiry)


def is_ready(admin: Caller) -> bool:
    conditions = admin.json("get identityprovider/corp")["status"]["conditions"]
    return any(it["type"] == "Ready" and it["status"] == "True" for it in conditions)


def test_a_public_client_signs_in_with_the_browser(issuer: Glewlwyd, alice: Caller, page: Page) -> None:
    assert "choose a --provider: corp, open" in alice.refused(f"login {SERVER} --ca-file {CERTIFICATE}")
    assert f"as open:{EMAIL}" in log_in(alice, issuer, page, f"--provider open --port {CALLBACK_PORT}")
    expect(page.get_by_text("You can close this tab")).to_be_visible()


def test_the_command_line_and_kubectl_refresh_until_logout(
    issuer: Glewlwyd, alice: Caller, page: Page, tmp_path: Path
) -> None:
    assert f"as {ALICE}" in log_in(alice, issuer, page, f"--provider corp --port {CALLBACK_PORT}")
    assert alice.json("whoami")["grants"] == [{"role": "developer", "namespaces": ["shop", "shop-*"]}]
    alice.run(f"kubeconfig --file {tmp_path}/kubeconfig")
    first = saved_login(alice)
    assert first["token"] not in (tmp_path / "kubeconfig").read_text()

    wait_out(first["token"])
    assert "expired" in Caller.with_token(tmp_path, first["token"]).refused("whoami")
    note = "{apiVersion: sutler/v1, kind: Secret, metadata: {name: note}, values: {a: b}}"
    alice.run("apply -f -", f"---\n{note}", program="kubectl")
    assert "note" in alice.run("get secrets")
    last = saved_login(alice)
    assert last["refreshToken"] != first["refreshToken"]

    kept = (tmp_path / "config/servers.json").read_text()
    alice.run("logout")
    assert "sutler login" in alice.refused("whoami")
    (tmp_path / "config/servers.json").write_text(kept.replace(last["token"], first["token"]))
    assert "your login has ended" in alice.refused("whoami"), "the issuer has revoked the refresh token"


def test_the_console_signs_in_returns_to_its_page_and_refreshes(issuer: Glewlwyd, page: Page) -> None:
    page.goto(f"{SERVER}/?code=planted&state=planted")
    expect(page.get_by_text("did not begin in this tab")).to_be_visible()
    page.goto(f"{SERVER}/#/instances")
    page.get_by_role("button", name="Sign in with corp").click()
    issuer.sign_in(page)
    expect(page.get_by_role("heading", name="Instances", exact=True)).to_be_visible()
    expect(page.get_by_text(ALICE)).to_be_visible()
    assert page.url == f"{SERVER}/#/instances"

    # Its open watch ends at expiry, and it goes on with no help.
    first = page.evaluate("sessionStorage['sutler.token']")
    eventually("a new token", lambda: page.evaluate("sessionStorage['sutler.token']") not in (first, None))
    page.reload()
    expect(page.get_by_text(ALICE)).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("button", name="Sign in with corp")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_a_device_login_outlasts_a_new_key_and_an_outage(
    issuer: Glewlwyd, alice: Caller, admin: Caller, page: Page, tmp_path: Path
) -> None:
    assert f"as {ALICE}" in log_in(alice, issuer, page, "--provider corp --device")
    old = saved_login(alice)["token"]
    key = SigningKey("ES256", "second")
    issuer.change_key(key)
    wait_out(old)
    assert alice.json("whoami")["account"] == ALICE
    assert jwt.get_unverified_header(saved_login(alice)["token"])["kid"] == "second"
    assert admin.json("get identityprovider/corp")["status"]["keyIDs"] == ["second"]
    assert "key id" in Caller.with_token(tmp_path, old).refused("whoami")

    issuer.stop()
    # A token that no key fits has the server ask the issuer.
    eventually(
        "the outage", lambda: Caller.with_token(tmp_path, old).refused("whoami") and not is_ready(admin)
    )
    claims = {"iss": issuer.issuer, "aud": "sutler", "email": EMAIL, "exp": time.time() + 600}
    assert Caller.with_token(tmp_path, key.sign(claims)).json("whoami")["account"] == ALICE
    assert "the issuer is not available" in alice.refused("login --provider corp --device")
    issuer.start()
    eventually("the issuer to be found again", lambda: is_ready(admin))
    assert alice.json("whoami")["account"] == ALICE
