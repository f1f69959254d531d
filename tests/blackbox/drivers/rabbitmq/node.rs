//! A stock RabbitMQ with the management plugin, from the programs on `PATH`.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    drivers::{
        daemon::{Daemon, Idle, Lease, http_client},
        setup::text,
        tls::write_certificate,
    },
    support::*,
};

pub const ADMIN_PASSWORD: &str = "the admin's \"password\" @/%:";
/// The tests' own administrator, and its password.
const ROOT: &str = "root";

static IDLE: Idle = Idle::new(Vec::new());

pub struct Node {
    pub daemon: Lease,
    pub management_port: u16,
    pub management_tls_port: u16,
    pub amqp_port: u16,
    http: reqwest::Client,
}

fn prepare(
    home: &Path,
    [management, management_tls, amqp, amqps, cluster, epmd]: [u16; 6],
) -> String {
    let (authority, folder) = (write_certificate(home), home.display());
    let configuration = format!(
        "listeners.tcp.1 = 127.0.0.1:{amqp}
         listeners.ssl.1 = 127.0.0.1:{amqps}
         ssl_options.certfile = {folder}/server.crt
         ssl_options.keyfile = {folder}/server.key
         ssl_options.verify = verify_none
         management.tcp.ip = 127.0.0.1
         management.tcp.port = {management}
         management.ssl.ip = 127.0.0.1
         management.ssl.port = {management_tls}
         management.ssl.certfile = {folder}/server.crt
         management.ssl.keyfile = {folder}/server.key
         collect_statistics_interval = 500
         vhost_max = 6
         default_user = {ROOT}
         default_pass = {ROOT}\n"
    );
    // One scheduler that never spins starts soonest on a busy machine.
    let environment = format!(
        "ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT={epmd} RABBITMQ_DIST_PORT={cluster}
         ERL_AFLAGS='-kernel inet_dist_use_interface {{127,0,0,1}} +S 1 +sbwt none +sbwtdcpu none +sbwtdio none'
         RABBITMQ_NODENAME=rabbit@localhost RABBITMQ_LOGS=- RABBITMQ_LOG_BASE=$HOME RABBITMQ_MNESIA_BASE=$HOME/data
         RABBITMQ_CONFIG_FILE=$HOME/rabbitmq.conf RABBITMQ_ENABLED_PLUGINS_FILE=$HOME/plugins"
    );
    for (name, text) in [
        ("rabbitmq.conf", &*configuration),
        ("environment", &environment),
        ("plugins", "[rabbitmq_management]."),
        ("ca.pem", &authority),
    ] {
        fs::write(home.join(name), text).unwrap();
    }
    // Left to itself, the node starts an epmd that outlives it.
    "epmd & rabbitmq-server".to_owned()
}

impl Node {
    /// With nothing that an earlier test has left.
    pub async fn fresh() -> Self {
        let daemon = Lease::take(&IDLE, || Daemon::new(prepare));
        let node = Self {
            management_port: daemon.ports[0],
            management_tls_port: daemon.ports[1],
            amqp_port: daemon.ports[2],
            http: http_client(),
            daemon,
        };
        node.until_up().await;
        for collection in ["vhosts", "users", "global-parameters"] {
            for name in node.names(collection).await {
                node.api(Method::DELETE, &format!("{collection}/{name}"), Value::Null)
                    .await;
            }
        }
        let admin = json!({"password": ADMIN_PASSWORD, "tags": "administrator"});
        node.api(Method::PUT, "users/sutler", admin).await;
        node
    }

    pub async fn until_up(&self) {
        let path = format!("health/checks/port-listener/{}", self.amqp_port);
        let is_up = async || {
            let answer = self
                .request(Method::GET, &path, ROOT, ROOT)
                .send()
                .await
                .ok()?;
            answer.status().is_success().then_some(())
        };
        // On a busy machine a start takes longer than other waits allow.
        let deadline = Instant::now() + PATIENCE * 5;
        while is_up().await.is_none() {
            assert!(Instant::now() < deadline, "RabbitMQ did not start");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Those that a fresh server does not have.
    pub async fn names(&self, collection: &str) -> Vec<String> {
        let stock = [
            "/",
            ROOT,
            "sutler",
            "cluster_tags",
            "cluster_name",
            "internal_cluster_id",
        ];
        let all = self.get(collection).await;
        let names = all.as_array().unwrap().iter().map(|it| text(&it["name"]));
        names
            .filter(|name| !stock.contains(name))
            .map(str::to_owned)
            .collect()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.api(Method::GET, path, Value::Null).await
    }

    pub async fn api(&self, method: Method, path: &str, body: Value) -> Value {
        let mut request = self.request(method, path, ROOT, ROOT);
        if !body.is_null() {
            request = request.json(&body);
        }
        let answer = request.send().await.unwrap();
        let (status, body) = (answer.status(), answer.text().await.unwrap());
        assert!(status.is_success(), "{path}: {status} {body}");
        serde_json::from_str(&body).unwrap_or_default()
    }

    pub fn request(
        &self,
        method: Method,
        path: &str,
        user: &str,
        password: &str,
    ) -> reqwest::RequestBuilder {
        let url = format!("http://127.0.0.1:{}/api/{path}", self.management_port);
        self.http
            .request(method, url)
            .basic_auth(user, Some(password))
    }
}
