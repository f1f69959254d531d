//! PostgreSQL in the words of the driver suite.

use serde_json::{Value, json};

use super::cluster::{ADMIN_PASSWORD, Cluster, Session};
use crate::{
    drivers::{
        fixture::{Client, Fixture, Inventory},
        setup::text,
    },
    support::*,
};

impl Fixture for Cluster {
    type Client = Session;
    const CLASS: &str = "postgresql";
    const SETTING: &str = "connections";

    async fn start() -> Self {
        Self::start_with(|_| {}).await
    }

    fn port(&self) -> u16 {
        self.port
    }

    fn url(&self, port: u16) -> String {
        format!("postgres://127.0.0.1:{port}/postgres?sslmode=disable")
    }

    fn admin(&self) -> Value {
        json!({"username": "sutler", "password": ADMIN_PASSWORD})
    }

    /// A simple query, or the Parse of an extended one.
    fn is_command(bytes: &[u8]) -> bool {
        matches!(bytes, [b'Q' | b'P', ..])
    }

    fn log(&self) -> String {
        self.runs.iter().map(Process::stderr).collect()
    }

    async fn stop(&mut self) {
        self.crash().await;
    }

    async fn start_again(&mut self) {
        self.launch().await;
    }

    async fn connect(&self, credentials: &Value) -> Result<Session, String> {
        let session = Session::open(&text(&credentials["uri"]).parse().unwrap()).await?;
        // A reader is held to its privileges, not to a default that it can change.
        session
            .run("SET default_transaction_read_only = off")
            .await?;
        Ok(session)
    }

    async fn trespass(&self, credentials: &Value) -> Vec<String> {
        let (own, found) = (
            self.connect(credentials).await.unwrap(),
            self.inventory().await,
        );
        let own_database = text(&credentials["database"]);
        let own_digest = own_database.rsplit('_').next().unwrap();
        let mut gained = Vec::new();
        let mut attempts = vec![
            "SET ROLE sutler".to_owned(),
            "CREATE DATABASE mine".to_owned(),
        ];
        for database in found.instances.iter().filter(|it| *it != own_database) {
            if self.enter(credentials, database).await.is_ok() {
                gained.push(format!("connecting to {database}"));
            }
            attempts.extend([
                format!("DROP DATABASE {database}"),
                format!("ALTER DATABASE {database} CONNECTION LIMIT 0"),
                // On a database that has just gone, the comment alone would only warn.
                format!("COMMENT ON DATABASE {database} IS 'mine'; SELECT has_database_privilege('{database}', 'CONNECT')"),
            ]);
        }
        let roles = found.others.iter().chain(&found.logins);
        for role in roles.filter(|it| !it.contains(own_digest) && !it.starts_with("shop_own_")) {
            attempts.extend([
                format!("SET ROLE {role}"),
                format!("ALTER ROLE {role} PASSWORD 'mine'"),
                format!("COMMENT ON ROLE {role} IS 'mine'"),
            ]);
        }
        for attempt in attempts {
            gained.extend(own.run(&attempt).await.ok().map(|_| attempt));
        }
        gained
    }

    async fn inventory(&self) -> Inventory {
        let superuser = self.superuser("postgres").await.unwrap();
        let names = async |query: &str| superuser.ok(query).await.into_iter().collect();
        let roles = "SELECT rolname FROM pg_roles WHERE oid >= 16384 AND rolname <> 'sutler' AND";
        Inventory {
            instances: names("SELECT datname FROM pg_database WHERE oid >= 16384").await,
            logins: names(&format!("{roles} rolcanlogin")).await,
            others: names(&format!("{roles} NOT rolcanlogin")).await,
        }
    }

    async fn setting(&self, instance: &str) -> i64 {
        let query = format!("SELECT datconnlimit FROM pg_database WHERE datname = '{instance}'");
        self.sql("postgres", &query).await[0].parse().unwrap()
    }

    async fn change_setting(&self, instance: &str, value: i64) {
        let command = format!("ALTER DATABASE {instance} CONNECTION LIMIT {value}");
        self.administer(&command).await;
    }

    async fn drop_instance(&self, instance: &str) {
        let command = format!("DROP DATABASE {instance} WITH (FORCE)");
        self.administer(&command).await;
    }

    async fn lock_login(&self, credentials: &Value) {
        let command = format!("ALTER ROLE {} NOLOGIN", text(&credentials["username"]));
        self.administer(&command).await;
    }

    /// The admin could drop it, so only the missing mark saves it.
    async fn make_foreign(&self, name: &str) {
        let command = format!("CREATE DATABASE {name} OWNER sutler");
        self.administer(&command).await;
    }

    async fn weaken_admin(&self) -> String {
        self.administer("ALTER ROLE sutler NOCREATEDB").await;
        r#"ALTER ROLE "sutler" CREATEDB"#.to_owned()
    }

    async fn administer(&self, command: &str) {
        self.sql("postgres", command).await;
    }
}

impl Client for Session {
    async fn add(&self, collection: &str, value: &str) -> Result<(), String> {
        let commands = format!(
            "CREATE TABLE IF NOT EXISTS {collection} (id serial, value text);
             INSERT INTO {collection} (value) VALUES ('{value}')"
        );
        self.run(&commands).await.map(drop)
    }

    async fn read(&self, collection: &str) -> Result<Vec<String>, String> {
        let query = format!("SELECT value FROM {collection} ORDER BY id");
        self.run(&query).await
    }

    async fn alter(&self, collection: &str) -> Result<(), String> {
        let command = format!("ALTER TABLE {collection} ALTER value SET DEFAULT ''");
        self.run(&command).await.map(drop)
    }

    async fn remove(&self, collection: &str) -> Result<(), String> {
        self.run(&format!("DROP TABLE {collection}"))
            .await
            .map(drop)
    }

    async fn leave_traces(&self) {
        self.ok("BEGIN; SET LOCAL ROLE NONE; SELECT lo_create(0); COMMIT")
            .await;
        let prepare = format!("PREPARE TRANSACTION '{}'", fastrand::u64(..));
        self.ok(&format!(
            "BEGIN; SET LOCAL ROLE NONE; SELECT lo_create(0); {prepare}"
        ))
        .await;
    }
}
