//! `sutler login`, `logout` and `use`, and the routes behind them.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use super::{issuer::Form, *};

const CLIENT_SECRET: &str = "the-client-secret";

/// Someone with a configuration folder and a browser that does nothing.
struct Person(PathBuf);

impl Person {
    fn start(&self, line: &str) -> Process {
        let mut command = sutler();
        command.args(line.split_whitespace());
        Process::spawn(
            command
                .env("SUTLER_CONFIG_DIR", &self.0)
                .env("BROWSER", "true"),
        )
    }

    /// All that it printed.
    async fn run(&self, line: &str, succeeds: bool) -> String {
        finish(self.start(line), succeeds).await
    }

    fn file(&self) -> PathBuf {
        self.0.join("servers.json")
    }
}

async fn finish(mut process: Process, succeeds: bool) -> String {
    assert_eq!(process.exit().await.success(), succeeds);
    process.stdout() + &process.stderr()
}

async fn scene() -> (Server, Issuer, Person) {
    let client = json!({"clientID": "sutler", "clientSecretRef": {"name": "corp"}});
    let (server, issuer) = with_provider(client).await;
    let begin = server.anonymous().post("login/corp/device", json!({}));
    begin.await.refused(409, &["clientSecretRef"]);
    let secret = json!({"values": {"clientSecret": CLIENT_SECRET}});
    let path = "namespaces/sutler-system/secrets/corp";
    server.put(path, secret).await.expect(201);
    let person = Person(server.scratch_dir().join("config"));
    (server, issuer, person)
}

fn issued(id_token: &str, refresh_token: &str) -> (u16, Value) {
    let reply = json!({
        "token_type": "Bearer", "access_token": "opaque", "id_token": id_token, "refresh_token": refresh_token,
    });
    (200, reply)
}

/// Starts a login, and gives the query that it would send the browser to the issuer with.
async fn begin_in_browser(server: &Server, person: &Person) -> (Process, Form) {
    let login = person.start(&format!("login {} --port 0", server.url()));
    let url = eventually("the address is printed", async || {
        let printed = login.stderr();
        url::Url::parse(printed.strip_suffix('\n')?.strip_prefix("Sign in at ")?).ok()
    })
    .await;
    (login, url.query_pairs().into_owned().collect())
}

#[tokio::test]
async fn the_browser_flow_takes_only_its_own_redirect_and_its_own_id_token() {
    let (server, issuer, person) = scene().await;
    let come_back = |query: &Form, state: &str| {
        let callback = server.anonymous().get(&query["redirect_uri"]);
        callback.query("code", "the-code").query("state", state)
    };
    let (login, query) = begin_in_browser(&server, &person).await;
    issuer.behaviour().token_replies = vec![issued(&issuer.token(json!({"nonce": "stale"})), "r")];
    come_back(&query, &query["state"]).await.expect(200);
    assert!(finish(login, false).await.contains("another sign-in"));

    let (login, query) = begin_in_browser(&server, &person).await;
    assert_eq!(query["scope"], "openid email");
    let token = issuer.token(json!({"nonce": query["nonce"]}));
    issuer.behaviour().token_replies = vec![issued(&token, "r")];
    come_back(&query, "forged").await.expect(400);
    come_back(&query, &query["state"]).await.expect(200);
    assert!(finish(login, true).await.contains("as corp:alice"));

    let redeemed = issuer.requests_to("/token").pop().unwrap();
    let hash = ring::digest::digest(&ring::digest::SHA256, redeemed["code_verifier"].as_bytes());
    assert_eq!(super::issuer::encode(hash), query["code_challenge"]);
    assert!(redeemed["authorization"].starts_with("Basic "));
    assert_eq!(
        fs::metadata(person.file()).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let kept = fs::read_to_string(person.file()).unwrap() + &server.logs();
    assert!(!kept.contains(CLIENT_SECRET));
}

#[tokio::test]
async fn a_login_on_a_device_is_refreshed_once_for_many_commands_and_ends_with_logout() {
    let (server, issuer, person) = scene().await;
    issuer.behaviour().token_replies = vec![
        (400, json!({"error": "authorization_pending"})),
        issued(&issuer.token(json!({})), "first"),
    ];
    let login = format!("login {} --device -n shop", server.url());
    assert!(person.run(&login, true).await.contains("ABCD-EFGH"));
    assert!(person.run("use", true).await.contains("namespace shop"));
    person.run("get secrets", true).await;
    person.run("use -n billing", true).await;
    assert!(
        person
            .run("get secrets", false)
            .await
            .contains("in namespace billing")
    );
    assert!(
        person
            .run("kubeconfig", true)
            .await
            .contains("no exec plugin over plain http")
    );

    // The saved token stops working, and the issuer gives only an access token for the refresh token.
    server.edit(PROVIDER, json!({"audiences": ["new"]})).await;
    let token = issuer.token(json!({"aud": "new"}));
    let refreshed =
        json!({"token_type": "bearer", "access_token": token, "refresh_token": "second"});
    issuer.behaviour().token_replies = vec![(200, refreshed)];
    for command in [(); 4].map(|()| person.start("kubeconfig --credential")) {
        assert!(finish(command, true).await.contains(&token));
    }

    server.edit(PROVIDER, json!({"audiences": ["newer"]})).await;
    let refusal = person.run("whoami", false).await;
    assert!(
        refusal.contains("invalid_grant") && refusal.contains("run `sutler login"),
        "{refusal}"
    );
    issuer.behaviour().is_down = true;
    assert!(
        person
            .run("whoami", false)
            .await
            .contains("the issuer is not available")
    );
    issuer.behaviour().is_down = false;

    person.run("logout", true).await;
    assert_eq!(issuer.requests_to("/revoke")[0]["token"], "second");
    assert!(!fs::read_to_string(person.file()).unwrap().contains(&token));
    assert!(person.run("whoami", false).await.contains("sutler login"));
}

#[tokio::test]
async fn the_server_lends_its_client_secret_to_no_other_grant_and_lists_no_ci_issuer() {
    let (server, issuer, _) = scene().await;
    let anyone = server.anonymous();
    for body in [
        json!({"grant_type": "client_credentials"}),
        json!({"code": "without-a-verifier", "redirectURI": server.url()}),
        json!({}),
    ] {
        anyone
            .post("login/corp/token", body)
            .await
            .refused(422, &[]);
    }
    assert!(issuer.requests_to("/token").is_empty());

    issuer.behaviour().token_replies = vec![(400, json!({"error": "slow_down"}))];
    let poll = anyone.post("login/corp/token", json!({"deviceCode": "any"}));
    assert_eq!(poll.await.expect(202), json!({"slowDownSeconds": 5}));

    let echo =
        json!({"error": "invalid_client", "error_description": format!("not {CLIENT_SECRET}")});
    issuer.behaviour().token_replies = vec![(401, echo)];
    let refresh = anyone.post("login/corp/token", json!({"refreshToken": "any"}));
    refresh
        .await
        .refused(403, &["invalid_client", "not [redacted]"]);

    let spec = json!({"issuer": issuer.url, "audiences": ["ci"]});
    server.create("identityproviders/ci", spec).await;
    let listed = anyone.get("login").await.items();
    assert_eq!(listed, [json!({"name": "corp", "issuer": issuer.url})]);
    anyone
        .post("login/ci/device", json!({}))
        .await
        .refused(404, &["clientID"]);
}
