//! A small cloud for the driver suite: databases and logins behind an HTTP API, which `cloud-module` calls.

use std::{collections::BTreeMap, fs, path::Path, process::Command, sync::Arc};

use axum::{
    Router,
    http::{HeaderMap, Method, StatusCode, Uri},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::drivers::{
    fixture::{Client, Fixture, Inventory},
    setup::text,
};

const PASSWORD: &str = "the-password-of-the-cloud-account";
const EMPTY_STATE: &str = r#"{"version": 4, "serial": 1, "lineage": "none", "outputs": {}}"#;
const NOT_A_MODULES: &str = "no test of a module needs this";

#[derive(Default)]
struct Account {
    databases: BTreeMap<String, Database>,
    logins: BTreeMap<String, Value>,
    log: String,
}

#[derive(Default)]
struct Database {
    size: i64,
    collections: BTreeMap<String, Vec<String>>,
}

impl Account {
    fn answer(
        &mut self,
        method: &Method,
        path: &str,
        headers: &HeaderMap,
        body: &str,
    ) -> StatusCode {
        self.log += &format!("{method} {path}\n");
        if method != Method::GET && headers.get("authorization").is_none_or(|it| it != PASSWORD) {
            return StatusCode::UNAUTHORIZED;
        }
        match (method.as_str(), &Vec::from_iter(path.split('/'))[1..]) {
            ("PUT", ["databases", name]) => _ = self.databases.entry((*name).into()).or_default(),
            ("DELETE", ["databases", name]) => _ = self.databases.remove(*name),
            ("GET", ["databases", name, size]) => {
                if let Some(database) = self.databases.get_mut(*name) {
                    database.size = size.parse().unwrap();
                }
            }
            ("PUT", ["logins", name]) => {
                _ = self.logins.insert((*name).into(), body.parse().unwrap())
            }
            ("DELETE", ["logins", name]) => _ = self.logins.remove(*name),
            _ => return StatusCode::NOT_FOUND,
        }
        StatusCode::OK
    }
}

pub struct Cloud {
    account: Arc<Mutex<Account>>,
    port: u16,
    modules: TempDir,
}

impl Fixture for Cloud {
    type Client = Session;
    const CLASS: &str = "cloud-module";
    const SETTING: &str = "size";

    async fn start() -> Self {
        let (account, modules) = (Arc::<Mutex<Account>>::default(), TempDir::new().unwrap());
        let module = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../tests/blackbox/drivers/tofu/cloud-module");
        let copied = Command::new("cp")
            .arg("-r")
            .arg(module)
            .arg(modules.path())
            .status();
        assert!(copied.unwrap().success());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, shared) = (listener.local_addr().unwrap().port(), account.clone());
        let api = Router::new().fallback(
            async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
                (
                    shared.lock().answer(&method, uri.path(), &headers, &body),
                    EMPTY_STATE,
                )
            },
        );
        tokio::spawn(async { axum::serve(listener, api).await });
        Self {
            account,
            port,
            modules,
        }
    }

    fn port(&self) -> u16 {
        self.port
    }

    /// A module's URL has no room for an address, so the module is given that in a file.
    fn url(&self, port: u16) -> String {
        let file = self.modules.path().join(Self::CLASS).join("address");
        fs::write(file, format!("http://127.0.0.1:{port}")).unwrap();
        format!("tofu:{}", Self::CLASS)
    }

    fn driver(&self, _port: u16) -> Value {
        json!({"publicHost": null})
    }

    fn admin(&self) -> Value {
        json!({"password": PASSWORD})
    }

    fn environment(&self) -> Vec<(&'static str, String)> {
        vec![(
            "SUTLER_MODULES_DIR",
            self.modules.path().display().to_string(),
        )]
    }

    fn is_command(bytes: &[u8]) -> bool {
        ["PUT ", "DELETE ", "GET "]
            .iter()
            .any(|method| bytes.starts_with(method.as_bytes()))
    }

    fn log(&self) -> String {
        self.account.lock().log.clone()
    }

    async fn connect(&self, credentials: &Value) -> Result<Session, String> {
        let session = Session {
            account: self.account.clone(),
            credentials: credentials.clone(),
        };
        session.with(false, |_| Ok(())).map(|()| session)
    }

    async fn inventory(&self) -> Inventory {
        let account = self.account.lock();
        Inventory {
            instances: account.databases.keys().cloned().collect(),
            logins: account.logins.keys().cloned().collect(),
            ..Inventory::default()
        }
    }

    async fn setting(&self, instance: &str) -> i64 {
        self.account.lock().databases[instance].size
    }

    async fn stop(&mut self) {
        unreachable!("{NOT_A_MODULES}")
    }

    async fn start_again(&mut self) {
        unreachable!("{NOT_A_MODULES}")
    }

    async fn trespass(&self, _: &Value) -> Vec<String> {
        unreachable!("{NOT_A_MODULES}")
    }

    async fn change_setting(&self, _: &str, _: i64) {
        unreachable!("{NOT_A_MODULES}")
    }

    async fn drop_instance(&self, _: &str) {
        unreachable!("{NOT_A_MODULES}")
    }

    async fn lock_login(&self, _: &Value) {
        unreachable!("{NOT_A_MODULES}")
    }

    async fn make_foreign(&self, _: &str) {
        unreachable!("{NOT_A_MODULES}")
    }

    async fn weaken_admin(&self) -> String {
        unreachable!("{NOT_A_MODULES}")
    }

    async fn administer(&self, _: &str) {
        unreachable!("{NOT_A_MODULES}")
    }
}

pub struct Session {
    account: Arc<Mutex<Account>>,
    credentials: Value,
}

impl Session {
    fn with<T>(
        &self,
        writes: bool,
        act: impl FnOnce(&mut BTreeMap<String, Vec<String>>) -> Result<T, String>,
    ) -> Result<T, String> {
        let account = &mut *self.account.lock();
        let login = (account.logins.get(text(&self.credentials["username"])))
            .filter(|login| login["password"] == self.credentials["password"])
            .filter(|login| !writes || login["role"] == "writer")
            .ok_or("access denied")?;
        act(&mut account
            .databases
            .get_mut(text(&login["database"]))
            .ok_or("no database")?
            .collections)
    }
}

impl Client for Session {
    async fn add(&self, collection: &str, value: &str) -> Result<(), String> {
        self.with(true, |all| {
            all.entry(collection.into()).or_default().push(value.into());
            Ok(())
        })
    }

    async fn read(&self, collection: &str) -> Result<Vec<String>, String> {
        self.with(false, |all| {
            all.get(collection).cloned().ok_or("no collection".into())
        })
    }

    async fn alter(&self, collection: &str) -> Result<(), String> {
        self.with(true, |all| {
            all.get(collection).map(drop).ok_or("no collection".into())
        })
    }

    async fn remove(&self, collection: &str) -> Result<(), String> {
        self.with(true, |all| {
            all.remove(collection)
                .map(drop)
                .ok_or("no collection".into())
        })
    }

    async fn leave_traces(&self) {}
}
