"""Glewlwyd on a port of its own, with one person and two clients, and its pages as that person meets them."""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import urllib.request
from contextlib import closing
from pathlib import Path
from typing import Any

from playwright.sync_api import Page
from support import Json, SigningKey, eventually

PACKAGE = Path(os.environ["GLEWLWYD_ROOT"])
SHARED = Path("/usr/share/glewlwyd")
EMAIL, PASSWORD, CLIENT_SECRET = "alice@example.com", "alices-password", "the-clients-secret"
TOKEN_SECONDS = 25


class Glewlwyd:
    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, int(os.environ["ISSUER_PORT"])
        self.url = f"http://127.0.0.1:{self.port}"
        self.issuer = f"{self.url}/api/oidc"
        self.admin = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
        self._write_files()
        self.start()

    def set_up(self, redirect_uris: list[str]) -> None:
        self._call("POST", "auth", {"username": "admin", "password": "password"})
        scope = {"display_name": "Open ID", "password_required": True, "password_max_age": 0, "scheme": {}}
        self._call("PUT", "scope/openid", scope)
        # Her team is kept as her name, since that is a property that users have already.
        person = {"username": "alice", "name": "shop", "email": EMAIL, "password": PASSWORD}
        self._call("POST", "user", person | {"scope": ["openid"], "enabled": True})
        client = {
            "redirect_uri": redirect_uris,
            "authorization_type": ["code", "refresh_token", "device_authorization"],
            "enabled": True,
        }
        self._call("POST", "client", client | {"client_id": "public", "confidential": False})
        secret = {"client_secret": CLIENT_SECRET, "token_endpoint_auth_method": ["client_secret_basic"]}
        self._call("POST", "client", client | secret | {"client_id": "sutler", "confidential": True})
        self._call("POST", "mod/plugin", self._plugin(SigningKey("RS256", "first")))

    def change_key(self, key: SigningKey) -> None:
        self._call("PUT", "mod/plugin/oidc", self._plugin(key))
        self._call("PUT", "mod/plugin/oidc/reset", {})

    def start(self) -> None:
        command = [str(PACKAGE / "usr/bin/glewlwyd"), "--config-file", str(self.folder / "glewlwyd.conf")]
        with (Path(os.environ["WORK"]) / "glewlwyd.log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually("Glewlwyd", self._is_listening)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def sign_in(self, page: Page) -> None:
        """From its login page to its redirect. Consent is asked for once for each client."""
        page.locator("#username").fill("alice")
        page.locator("#password").fill(PASSWORD)
        page.locator("#loginbut").click()
        go_on, grant = (page.get_by_role("button", name=name) for name in ("Continue", "Grant access"))
        go_on.or_(grant).first.wait_for()
        if grant.is_visible():
            for box in page.get_by_role("checkbox").all():
                if box.is_enabled():
                    box.check()
            grant.click()
        go_on.click()

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _call(self, method: str, path: str, body: Json) -> None:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/api/{path}", json.dumps(body).encode(), headers)
        request.method = method
        self.admin.open(request, timeout=60).close()

    def _plugin(self, key: SigningKey) -> Json:
        parameters: dict[str, Any] = {
            "iss": self.issuer,
            "jwks-private": json.dumps({"keys": [key.jwk(private=True)]}),
            "default-kid": key.id,
            "jwks-show": True,
            "subject-type": "public",
            "code-duration": 600,
            "access-token-duration": TOKEN_SECONDS,
            "refresh-token-duration": 3600,
            "refresh-token-one-use": "always",
            "device-authorization-interval": 1,
            "device-authorization-expiration": 600,
            "allowed-scope": ["openid"],
            "email-claim": "mandatory",
            "claims": [{"name": "team", "user-property": "name", "type": "string", "mandatory": True}],
            "additional-parameters": [
                {"user-parameter": "email", "token-parameter": "email"},
                {"user-parameter": "name", "token-parameter": "team"},
            ],
        }
        for switch in ("code", "refresh", "device"):
            parameters[f"auth-type-{switch}-enabled"] = True
        for switch in ("pkce-allowed", "pkce-required", "introspection-revocation-allowed"):
            parameters[switch] = True
        parameters["introspection-revocation-allow-target-client"] = True
        return {"module": "oidc", "name": "oidc", "display_name": "OIDC", "parameters": parameters}

    def _write_files(self) -> None:
        with closing(sqlite3.connect(self.folder / "glewlwyd.db")) as database:
            schema = PACKAGE / "usr/share/dbconfig-common/data/glewlwyd/install/sqlite3"
            database.executescript("PRAGMA synchronous = OFF;" + schema.read_text())
        pages = self.folder / "webapp"
        shutil.copytree(SHARED / "webapp", pages, ignore=shutil.ignore_patterns("config.json", "fonts"))
        shutil.copy(SHARED / "templates/config.json", pages)
        settings = (PACKAGE / "usr/share/glewlwyd/templates/glewlwyd-debian.conf.properties").read_text()
        own = f"""
            bind_address="127.0.0.1"
            static_files_path="{pages}/"
            database = {{ type = "sqlite3"; path = "{self.folder}/glewlwyd.db" }}"""
        for pattern, text in {
            "^port=.*": f"port={self.port}",
            "_G_EXTRNAL_URL_": self.url,
            "^log_mode=.*": 'log_mode="console"',
            "/usr/lib/glewlwyd": f"{PACKAGE}/usr/lib/glewlwyd",
            "^@include.*": own,
        }.items():
            settings = re.sub(pattern, text, settings, flags=re.MULTILINE)
        (self.folder / "glewlwyd.conf").write_text(settings)
