//! The names of what is made for an instance, and the comments that mark it as ours. Both are stored formats.
//!
//! A mark is a JSON object that begins with this Sutler's id and the instance's. No tenant can change one, since
//! comments on roles take `CREATEROLE`, and the admin owns the databases that it makes.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{config::Limits, sql::LONGEST_NAME};
use crate::drivers::{driver::Role, names};

/// What the driver knows of an instance. It is the mark of the owner role, whose name follows from the id alone.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub database: String,
    /// What the names of its logins begin with.
    pub label: String,
    pub plan: String,
    /// As last applied, so that they outlast the plan.
    pub limits: Limits,
    /// Those that were ordered. What a tenant installs itself is its own affair.
    pub extensions: Vec<String>,
    pub state: State,
    /// Whether a load of a dump has finished in it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_loaded: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Creating,
    Ready,
    /// With the role that writers act as, if that is one of the database's own.
    Adopted(Option<String>),
}

impl Record {
    pub fn is_adopted(&self) -> bool {
        matches!(self.state, State::Adopted(_))
    }
}

pub struct Marks<'a> {
    server_id: Uuid,
    pub instance_id: &'a str,
    digest: String,
    pub owner: String,
    pub writers: String,
    pub readers: String,
    /// A database has this name until it is marked, which `CREATE DATABASE` cannot do. The name shows that it is ours.
    pub unmarked_database: String,
}

impl<'a> Marks<'a> {
    pub fn new(server_id: Uuid, instance_id: &'a str) -> Self {
        let digest = names::digest(server_id, &[instance_id]);
        Self {
            server_id,
            instance_id,
            owner: format!("sutler_{digest}_owner"),
            writers: format!("sutler_{digest}_writer"),
            readers: format!("sutler_{digest}_reader"),
            unmarked_database: format!("sutler_{digest}_{}", server_id.simple()),
            digest,
        }
    }

    pub fn label(namespace: &str, name: &str) -> String {
        // PostgreSQL keeps the names of roles that begin with `pg_` for itself.
        match names::label(namespace, name, LONGEST_NAME) {
            label if label.starts_with("pg_") => label.replacen("pg_", "pg0", 1),
            label => label,
        }
    }

    pub fn database_name(&self, label: &str) -> String {
        format!("{label}_{}", self.digest)
    }

    pub fn login_name(&self, label: &str, binding_id: &str) -> String {
        let digest = names::digest(self.server_id, &[self.instance_id, binding_id]);
        let label = names::login_label(label, binding_id, LONGEST_NAME);
        format!("{label}_{digest}")
    }

    /// The instance's roles that cannot log in.
    pub fn groups(&self) -> [&str; 3] {
        [&self.owner, &self.writers, &self.readers]
    }

    pub fn group_of(&self, role: Role) -> &str {
        match role {
            Role::Writer => &self.writers,
            Role::Reader => &self.readers,
        }
    }

    /// The role that has what writers make.
    pub fn acting_owner<'b>(&'b self, record: &'b Record) -> &'b str {
        match &record.state {
            State::Adopted(Some(role)) => role,
            _ => &self.owner,
        }
    }

    /// How all marks of this Sutler begin.
    pub fn of_server(&self) -> String {
        format!(r#"{{"sutler":"{}","#, self.server_id)
    }

    /// How all marks of the instance begin.
    pub fn of_instance(&self) -> String {
        let id = json!(self.instance_id);
        format!(r#"{}"instance":{id},"#, self.of_server())
    }

    /// How the marks of its logins begin.
    pub fn of_logins(&self) -> String {
        format!(r#"{}"binding":"#, self.of_instance())
    }

    /// How the mark of one login begins.
    pub fn of_binding(&self, binding_id: &str) -> String {
        format!("{}{},", self.of_logins(), json!(binding_id))
    }

    pub fn of_login(&self, binding_id: &str, role: Role) -> String {
        format!(r#"{}"role":{}}}"#, self.of_binding(binding_id), json!(role))
    }

    pub fn of_group(&self, role: Role) -> String {
        self.with("group", &json!(role))
    }

    pub fn of_owner(&self, record: &Record) -> String {
        self.with("record", &json!(record))
    }

    /// It holds the name, so that a renamed database or a copy is no longer ours.
    pub fn of_database(&self, name: &str) -> String {
        self.with("database", &json!(name))
    }

    /// The field `name` of `comment`, if that is a mark of the instance.
    pub fn read<T: for<'de> Deserialize<'de>>(&self, comment: &str, name: &str) -> Option<T> {
        let mark: Value = serde_json::from_str(comment).ok()?;
        T::deserialize(&mark[name])
            .ok()
            .filter(|_| comment.starts_with(&self.of_instance()))
    }

    /// The id of the instance that `comment` marks, if this Sutler wrote it.
    pub fn instance_marked_by(&self, comment: &str) -> Option<String> {
        let mark: Value = serde_json::from_str(comment).ok()?;
        let id = mark["instance"].as_str()?;
        comment.starts_with(&self.of_server()).then(|| id.into())
    }

    fn with(&self, name: &str, value: &Value) -> String {
        format!(r#"{}"{name}":{value}}}"#, self.of_instance())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_read_only_by_its_own_instance() {
        let server = Uuid::from_u128(7);
        let marks = Marks::new(server, "a\"b");
        let mark = marks.of_login("x'", Role::Reader);
        assert_eq!(
            mark,
            r#"{"sutler":"00000000-0000-0000-0000-000000000007","instance":"a\"b","binding":"x'","role":"reader"}"#
        );
        assert_eq!(marks.read(&mark, "role"), Some(Role::Reader));
        for other in [Marks::new(server, "a"), Marks::new(Uuid::nil(), "a\"b")] {
            assert_eq!(other.read::<Role>(&mark, "role"), None);
        }
    }

    #[test]
    fn names_fit_and_are_not_reserved() {
        let marks = Marks::new(Uuid::nil(), "id");
        let label = Marks::label("pg", &"n".repeat(253));
        assert!(!label.starts_with("pg_"), "{label}");
        assert_eq!(marks.login_name(&label, "b").len(), LONGEST_NAME);
        assert!(marks.unmarked_database.len() <= LONGEST_NAME);
    }
}
