//! Puts names and texts into commands that take no parameters.

pub use postgres_protocol::escape::{escape_identifier as ident, escape_literal as literal};
use sutler_store::libpq::tokio_postgres::Row;

use super::error::Result;

/// PostgreSQL silently cuts a longer name.
pub const LONGEST_NAME: usize = 63;

/// A role that exists.
#[derive(Clone, PartialEq, Eq)]
pub struct PgRole {
    pub oid: u32,
    pub name: String,
}

impl PgRole {
    /// From rows of `oid, rolname`.
    pub fn all(rows: &[Row]) -> Result<Vec<Self>> {
        let read = |row: &Row| {
            Ok(Self {
                oid: row.try_get(0)?,
                name: row.try_get(1)?,
            })
        };
        rows.iter().map(read).collect()
    }
}

pub fn idents<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let quoted: Vec<_> = names.into_iter().map(|it| ident(it.as_ref())).collect();
    quoted.join(", ")
}

pub fn names_of(roles: &[PgRole]) -> String {
    idents(roles.iter().map(|role| &role.name))
}

/// An array, for `= ANY (…)`.
pub fn oids_of(roles: &[PgRole]) -> String {
    let oids: Vec<_> = roles.iter().map(|role| role.oid.to_string()).collect();
    format!("'{{{}}}'::oid[]", oids.join(","))
}

/// `commands`, with the admin a member of `roles` for that one transaction.
///
/// A lasting membership would give the admin every tenant's data, and PostgreSQL walks all of a role's
/// memberships for many commands.
pub fn as_member_of(roles: &str, commands: &str) -> String {
    format!("GRANT {roles} TO CURRENT_USER; {commands} REVOKE {roles} FROM CURRENT_USER;")
}

pub fn plpgsql(body: &str) -> String {
    format!("DO {};", literal(body))
}
