//! The names of an instance's ACL users, and the marks that show them to be ours. Both are stored formats.
//!
//! A user has no comment, so its mark is a channel that it may use: `sutler:SERVER:INSTANCE:` and then its role.
//! Besides its logins, an instance has three users that cannot sign in. One has the [`Record`] in place of a role.
//! The others are a model writer and reader: the server rewrites rules, so only it can say what they should be.

use std::collections::BTreeMap;

use deadpool::managed::Object;
use percent_encoding::percent_decode_str;
use redis::Value;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Valkey,
    config::Settings,
    session::{Connector, command, read, with},
};
use crate::{
    drivers::{
        driver::{Failure, Order, Result, Role},
        names,
    },
    osb::encode,
};

/// The server has no limit, but a prefix is stored with every key.
const LONGEST_NAME: usize = 40;
pub const ROLES: [Role; 2] = [Role::Writer, Role::Reader];

/// What the driver knows of an instance.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// Also that of the user that holds the record.
    pub name: String,
    /// `None` if the instance is a prefix in database 0.
    pub database: Option<u32>,
    pub plan: String,
    /// As last applied, so that they outlast the plan.
    pub settings: Settings,
    /// The `rules::VERSION` that its users were written with.
    #[serde(default)]
    pub rules_version: u32,
}

impl Record {
    pub fn key_prefix(&self) -> String {
        match self.database {
            Some(_) => String::new(),
            None => self.channel_prefix(),
        }
    }

    /// Channels belong to no database.
    pub fn channel_prefix(&self) -> String {
        format!("{}:", self.name)
    }

    pub fn model_name(&self, role: Role) -> String {
        format!("{}_{}", self.name, role_name(role))
    }
}

/// One that bears the instance's mark.
pub struct User {
    pub name: String,
    /// What follows the mark.
    note: String,
    pub can_sign_in: bool,
    /// Its commands, keys, channels and databases, in the server's words.
    pub rules: BTreeMap<String, Value>,
}

impl User {
    pub fn role(&self) -> Option<Role> {
        ROLES.into_iter().find(|it| role_name(*it) == self.note)
    }

    pub fn record(&self) -> Option<Record> {
        serde_json::from_slice(&Vec::from_iter(percent_decode_str(&self.note))).ok()
    }
}

/// One call about one instance, and what every such call needs to look up.
pub struct Instance<'a> {
    pub driver: &'a Valkey,
    pub admin: Object<Connector>,
    id: &'a str,
    /// In the name of each of its users.
    digest: String,
}

impl<'a> Instance<'a> {
    pub async fn open(driver: &'a Valkey, id: &'a str) -> Result<Self> {
        Ok(Self {
            driver,
            admin: driver.pool.get().await?,
            id,
            digest: names::digest(driver.server_id, &[id]),
        })
    }

    pub fn new_name(&self, order: &Order<'_>) -> String {
        let label = names::label(order.namespace, order.name, LONGEST_NAME);
        format!("{label}_{}", self.digest)
    }

    pub fn login_name(&self, record: &Record, binding_id: &str) -> String {
        let (label, _) = record.name.rsplit_once('_').unwrap_or_default();
        let label = names::login_label(label, binding_id, 2 * LONGEST_NAME);
        format!("{label}_{}_{}", self.digest, self.login_digest(binding_id))
    }

    /// What the login's name ends with.
    pub fn login_digest(&self, binding_id: &str) -> String {
        names::digest(self.driver.server_id, &[self.id, binding_id])
    }

    fn mark(&self) -> String {
        format!("&sutler:{}:{}:", self.driver.server_id, encode(self.id))
    }

    pub fn mark_of_role(&self, role: Role) -> String {
        self.mark() + role_name(role)
    }

    pub fn mark_of_record(&self, record: &Record) -> String {
        self.mark() + &encode(&json!(record).to_string())
    }

    /// The plan's settings, or those last applied if the plan is gone.
    pub fn wanted_settings(&self, record: &Record) -> Settings {
        (self
            .driver
            .plans
            .get(&record.plan)
            .unwrap_or(&record.settings))
        .clone()
    }

    /// The names that look like the instance's, whether or not those users are marked.
    pub async fn names(&mut self) -> Result<Vec<String>> {
        let mut names: Vec<String> = self.admin.ask(command("ACL USERS")).await?;
        names.retain(|name| name.contains(&self.digest));
        Ok(names)
    }

    pub async fn users(&mut self) -> Result<Vec<User>> {
        let names = self.names().await?;
        self.marked(names).await
    }

    /// Only the user with the record, and the binding's login if it has one.
    pub async fn users_for(&mut self, binding_id: &str) -> Result<Vec<User>> {
        let (mut names, login) = (self.names().await?, self.login_digest(binding_id));
        names.retain(|name| name.ends_with(&self.digest) || name.ends_with(&login));
        self.marked(names).await
    }

    pub async fn marked(&mut self, names: Vec<String>) -> Result<Vec<User>> {
        let queries = names.iter().map(|name| with("ACL GETUSER", name)).collect();
        let answers = self.admin.ask_all(queries).await?;
        let (mark, mut users) = (self.mark(), Vec::new());
        for (name, answer) in names.into_iter().zip(answers) {
            let Some(mut rules) = read::<Option<BTreeMap<String, Value>>>(answer)? else {
                continue;
            };
            let channels: String = read(rules.get("channels").cloned().unwrap_or(Value::Nil))?;
            let Some(note) = channels.split(' ').find_map(|it| it.strip_prefix(&mark)) else {
                continue;
            };
            let mut list = |field| read::<Vec<String>>(rules.remove(field).unwrap_or(Value::Nil));
            let (flags, passwords) = (list("flags")?, list("passwords")?);
            users.push(User {
                name,
                note: note.to_owned(),
                can_sign_in: flags.iter().any(|it| it == "on") && !passwords.is_empty(),
                rules,
            });
        }
        Ok(users)
    }
}

pub fn record_among(users: &[User]) -> Result<Record> {
    users.iter().find_map(User::record).ok_or_else(|| {
        let words = "the server has no ACL user that marks an instance of this Sutler with that id";
        Failure::NotFound(words.to_owned())
    })
}

fn role_name(role: Role) -> &'static str {
    match role {
        Role::Writer => "writer",
        Role::Reader => "reader",
    }
}
