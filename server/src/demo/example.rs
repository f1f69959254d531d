//! Sets up the example of `serve --demo` through the public API, as a user would.

use anyhow::{Context, bail};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::broker::DemoBroker;

const INSTANCES: &str = "namespaces/default/serviceinstances";
const BINDINGS: &str = "namespaces/default/servicebindings";
const WAIT: [(&str, &str); 1] = [("wait", "60")];

#[derive(Deserialize)]
struct Credentials {
    uri: String,
    token: String,
}

/// Gives the lines to try next.
pub async fn install(broker: &DemoBroker, server_url: &str, token: &str) -> anyhow::Result<String> {
    // The peer is this very process, whatever name its certificate bears.
    let client = Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()?;
    let api = Api {
        client,
        server_url,
        token,
    };

    let login = json!({"values": {"username": *broker.username, "password": *broker.password}});
    api.apply("namespaces/sutler-system/secrets", "demo", login)
        .await?;
    let spec = json!({"url": *broker.public_url, "auth": {"secretRef": {"name": "demo"}}});
    api.apply("brokers", "demo", json!({"spec": spec})).await?;

    let spec = json!({"class": "kv", "plan": "small", "broker": "demo"});
    api.create(INSTANCES, "example", json!({"spec": spec}))
        .await?;
    let spec = json!({"instanceRef": {"name": "example"}});
    api.create(BINDINGS, "example", json!({"spec": spec}))
        .await?;

    let credentials = api.credentials_at(&broker.public_url).await?;
    Ok(tour(&api, &credentials))
}

struct Api<'a> {
    client: Client,
    server_url: &'a str,
    token: &'a str,
}

impl Api<'_> {
    fn url(&self, path: &str) -> String {
        format!("{}/apis/sutler/v1/{path}", self.server_url)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client
            .request(method, self.url(path))
            .bearer_auth(self.token)
    }

    /// Creates the object unless it exists, and says whether it did.
    async fn create(
        &self,
        collection: &str,
        name: &str,
        mut object: Value,
    ) -> anyhow::Result<bool> {
        let existing = self.request(Method::GET, &format!("{collection}/{name}"));
        if existing.send().await?.status() != StatusCode::NOT_FOUND {
            return Ok(false);
        }
        object["metadata"] = json!({"name": name});
        send(
            self.request(Method::POST, collection)
                .query(&WAIT)
                .json(&object),
        )
        .await?;
        Ok(true)
    }

    /// Creates the object or merges into it, keeping what a user has added.
    async fn apply(&self, collection: &str, name: &str, object: Value) -> anyhow::Result<()> {
        if !self.create(collection, name, object.clone()).await? {
            let patch = self.request(Method::PATCH, &format!("{collection}/{name}"));
            send(patch.query(&WAIT).json(&object)).await?;
        }
        Ok(())
    }

    /// The example's credentials. If they name an earlier start's address, they are rotated.
    async fn credentials_at(&self, public_url: &str) -> anyhow::Result<Credentials> {
        let binding = format!("{BINDINGS}/example");
        let credentials = || self.request(Method::GET, &format!("{binding}/credentials"));
        let unusable = "the credentials of default/example have no uri and token";

        let settled = send(self.request(Method::GET, &binding).query(&WAIT)).await?;
        let object: Value = settled.json().await?;
        let reply = send(credentials()).await?;
        let tag = reply.headers().get("etag").cloned();
        let held: Credentials = reply.json().await.context(unusable)?;
        if held.uri.starts_with(public_url) {
            return Ok(held);
        }

        let rotations = object["spec"]["rotationRequests"].as_u64().unwrap_or(0);
        let rotate = json!({"spec": {"rotationRequests": rotations.saturating_add(1)}});
        send(self.request(Method::PATCH, &binding).json(&rotate)).await?;
        let changed = credentials()
            .query(&WAIT)
            .header("if-none-match", tag.context(unusable)?);
        send(changed).await?.json().await.context(unusable)
    }
}

async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    let response = request.send().await?;
    if matches!(response.status(), StatusCode::OK | StatusCode::CREATED) {
        return Ok(response);
    }
    let (path, status) = (response.url().path().to_owned(), response.status());
    let error: Value = response.json().await.unwrap_or_default();
    bail!(
        "{path} answered {status}: {}",
        error["message"].as_str().unwrap_or("it is not ready")
    )
}

/// Each command stands alone, so any one can be pasted, into any shell on the host.
fn tour(api: &Api, credentials: &Credentials) -> String {
    let curl = |token: &str, url: &str| {
        let trust = if url.starts_with("https:") {
            " --insecure"
        } else {
            ""
        };
        let header = quote(&format!("Authorization: Bearer {token}"));
        format!("curl -sS{trust} -H {header} {}", quote(url))
    };
    let admin = |path: &str| curl(api.token, &api.url(path));
    let value = curl(&credentials.token, &format!("{}/greeting", credentials.uri));
    let instance = admin(&format!("{INSTANCES}/example"));
    let binding = admin(&format!("{BINDINGS}/example/credentials"));
    let another = admin(&format!("{INSTANCES}/second?wait=60"));
    let spec = quote(&json!({"spec": {"class": "kv", "plan": "large"}}).to_string());
    let token: String = url::form_urlencoded::byte_serialize(api.token.as_bytes()).collect();
    let server_url = api.server_url;
    format!(
        "
The demo bucket default/example is provisioned and bound. Store a value, and read it back:
  {value} -X PUT -d 'Hello from Sutler'
  {value}

See the instance, and the credentials used above:
  {instance}
  {binding}

Provision a second bucket, which takes the broker a moment:
  {another} -X PUT -d {spec}

Or open the console: {server_url}/#token={token}"
    )
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
