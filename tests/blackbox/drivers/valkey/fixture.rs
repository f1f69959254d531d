//! Valkey and Redis in the words of the driver suite.

use redis::Value as Answer;
use serde_json::{Value, json};

use super::daemon::{ADMIN_PASSWORD, Daemon, Session};
use crate::drivers::{
    fixture::{Client, Fixture, Inventory},
    setup::text,
};

/// The suite's number is how many of these a plan denies.
const DENIABLE: &str = "hget hset hdel hlen hkeys hvals hmget hmset hscan hexists \
    sadd srem spop scard sdiff sinter sunion smove sscan smembers";

impl Daemon {
    fn users(&self) -> Vec<String> {
        let mut users: Vec<String> = self.ok("ACL USERS");
        users.retain(|name| !["default", "root", "sutler"].contains(&name.as_str()));
        users
    }

    /// Each key, after the number of its database.
    pub fn keys(&self) -> Vec<(String, String)> {
        let (root, mut keys) = (self.root().unwrap(), Vec::new());
        for line in root.ok::<String>("INFO keyspace").lines().skip(1) {
            let number = line.split(':').next().unwrap().trim_start_matches("db");
            root.ok::<()>(&format!("SELECT {number}"));
            let found: Vec<String> = root.ok("KEYS *");
            keys.extend(found.into_iter().map(|key| (number.to_owned(), key)));
        }
        keys
    }

    /// One of its logins, or with none yet, the model for them.
    fn writer_of(&self, instance: &str) -> String {
        let mut users = self.users();
        users.retain(|it| it.starts_with(&format!("{instance}_")) && !it.ends_with("_reader"));
        users.into_iter().min().unwrap()
    }
}

impl Fixture for Daemon {
    type Client = Session;
    const CLASS: &str = "valkey";
    const SETTING: &str = "deniedCommands";

    fn plan_settings(value: i64) -> Value {
        json!({Self::SETTING: Vec::from_iter(DENIABLE.split(' ').take(value as usize))})
    }

    async fn start() -> Self {
        Self::with(&[]).await
    }

    fn port(&self) -> u16 {
        self.plain.port
    }

    fn url(&self, port: u16) -> String {
        format!("valkey://127.0.0.1:{port}")
    }

    fn admin(&self) -> Value {
        json!({"username": "sutler", "password": ADMIN_PASSWORD})
    }

    fn is_command(bytes: &[u8]) -> bool {
        bytes.starts_with(b"*")
    }

    fn log(&self) -> String {
        let users = std::fs::read_to_string(self.directory.path().join("users.acl")).unwrap();
        let (printed, commands) = (
            self.process.as_ref().unwrap().stdout(),
            self.ok::<Answer>("SLOWLOG GET -1"),
        );
        format!("{printed} {commands:?} {users}")
    }

    async fn stop(&mut self) {
        self.process = None;
    }

    async fn start_again(&mut self) {
        self.launch().await;
    }

    async fn connect(&self, credentials: &Value) -> Result<Session, String> {
        Session::open(
            text(&credentials["uri"]),
            credentials["prefix"].as_str().unwrap_or_default(),
        )
    }

    async fn trespass(&self, credentials: &Value) -> Vec<String> {
        let own = self.connect(credentials).await.unwrap();
        let mut attempts = Vec::from(
            [
                "FLUSHALL",
                "SWAPDB 1 2",
                "ACL LIST",
                "PSUBSCRIBE *",
                "CLIENT KILL USER sutler",
            ]
            .map(String::from),
        );
        // The suite's own instance has no keys.
        for (database, key) in self.keys() {
            attempts.extend(match self.is_numbered {
                true => [
                    format!("SELECT {database}"),
                    format!("COPY mine {key} DB {database} REPLACE"),
                    format!("EVAL redis.call('select','{database}') 0"),
                ],
                false => [
                    format!("LRANGE {key} 0 -1"),
                    format!("DEL {key}"),
                    format!("EVAL redis.call('del','{key}') 0"),
                ],
            });
        }
        for user in self
            .users()
            .iter()
            .filter(|it| !it.starts_with("shop_own_"))
        {
            attempts.extend([
                format!("AUTH {user} any"),
                format!("ACL DELUSER {user}"),
                format!("PUBLISH {user}:news forged"),
            ]);
        }
        attempts.retain(|attempt| own.run::<Answer>(attempt).is_ok());
        attempts
    }

    async fn inventory(&self) -> Inventory {
        let mut found = Inventory::default();
        for user in self.ok::<Vec<String>>("ACL LIST") {
            let (name, rules) = user["user ".len()..].split_once(' ').unwrap();
            match name {
                "default" | "root" | "sutler" => continue,
                _ if rules.starts_with("on ") => &mut found.logins,
                _ if rules.contains(['~', '#']) => &mut found.others,
                _ => &mut found.instances,
            }
            .insert(name.to_owned());
        }
        found
            .others
            .extend(self.keys().into_iter().map(|(_, key)| key));
        found
    }

    async fn setting(&self, instance: &str) -> i64 {
        let (root, user) = (self.root().unwrap(), self.writer_of(instance));
        // A trial is made in the database that the session is in.
        let rules = format!("{:?}", root.ok::<Answer>(&format!("ACL GETUSER {user}")));
        if let Some((_, rest)) = rules.split_once("db=") {
            root.ok::<()>(&format!("SELECT {}", rest.split('"').next().unwrap()));
        }
        let is_denied = |command: &&str| {
            let with = |count| {
                root.run::<String>(&format!(
                    "ACL DRYRUN {user} {command}{}",
                    " 1".repeat(count)
                ))
            };
            (1..4)
                .find_map(|count| with(count).ok())
                .unwrap()
                .ends_with("command")
        };
        DENIABLE.split(' ').filter(is_denied).count() as i64
    }

    async fn change_setting(&self, instance: &str, value: i64) {
        let allowed = Vec::from_iter(DENIABLE.split(' ').skip(value as usize)).join(" +");
        self.ok::<()>(&format!(
            "ACL SETUSER {} +{allowed}",
            self.writer_of(instance)
        ));
    }

    async fn drop_instance(&self, instance: &str) {
        self.ok::<()>(&format!("ACL DELUSER {instance}"));
        self.ok::<()>("FLUSHALL");
    }

    async fn lock_login(&self, credentials: &Value) {
        self.ok::<()>(&format!(
            "ACL SETUSER {} off",
            text(&credentials["username"])
        ));
    }

    async fn make_foreign(&self, name: &str) {
        self.ok::<()>(&format!("ACL SETUSER {name}"));
    }

    async fn weaken_admin(&self) -> String {
        self.ok::<()>("ACL SETUSER sutler -scan");
        "ACL SETUSER sutler +scan".to_owned()
    }

    async fn administer(&self, command: &str) {
        self.ok::<()>(command);
    }
}

impl Client for Session {
    async fn add(&self, collection: &str, value: &str) -> Result<(), String> {
        self.run(&format!("RPUSH {}{collection} {value}", self.prefix))
    }

    async fn read(&self, collection: &str) -> Result<Vec<String>, String> {
        self.run(&format!("LRANGE {}{collection} 0 -1", self.prefix))
    }

    async fn alter(&self, collection: &str) -> Result<(), String> {
        self.run(&format!("EXPIRE {}{collection} 3600", self.prefix))
    }

    async fn remove(&self, collection: &str) -> Result<(), String> {
        self.run(&format!("DEL {}{collection}", self.prefix))
    }

    /// More keys than one step of a scan finds.
    async fn leave_traces(&self) {
        let pairs = (0..2500).map(|number| format!(" {}trace:{number} x", self.prefix));
        self.ok::<()>(&format!("MSET{}", String::from_iter(pairs)));
    }
}
