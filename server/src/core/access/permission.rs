//! The one table of who may do what. Whatever it does not allow is denied.

use sutler_api::{Kind, KindInfo, ObjectKey, Role, Secret, Writers};

use super::Actor;
use crate::support::error::{Error, Result};

/// The server-wide kinds that every role reads, as far as they concern its namespaces.
const SHARED_KINDS: [&str; 4] = ["Blueprint", "Quota", "ServiceClass", "ServicePlan"];

/// What a route or a write needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permission {
    /// Any Account's token. An application's will not do.
    Account,
    Admin,
    /// Without a namespace this allows asking, and each object found is then judged on its own.
    Read(&'static KindInfo),
    Write(&'static KindInfo),
    ReadCredentials,
}

impl Permission {
    /// Depends on no stored object, so a denial reveals nothing about what exists.
    pub fn allows(self, actor: &Actor, key: &ObjectKey) -> bool {
        if let Some(binding) = actor.binding() {
            return self == Self::ReadCredentials && binding == key;
        }
        let has = |role| actor.has_role(role, &key.namespace);
        actor.is_admin()
            || match self {
                Self::Account => true,
                Self::Admin => false,
                Self::Read(kind) if !kind.is_namespaced() => {
                    SHARED_KINDS.contains(&kind.kind) && !actor.grants().is_empty()
                }
                Self::Read(_) if key.namespace.is_empty() => true,
                Self::Read(kind) if kind == Secret::INFO => has(Role::Developer),
                Self::Read(_) => has(Role::Viewer),
                Self::Write(kind) => kind.writers == Writers::Users && has(Role::Developer),
                Self::ReadCredentials => has(Role::Developer),
            }
    }

    pub fn require(self, actor: &Actor, key: &ObjectKey) -> Result<()> {
        if self.allows(actor, key) {
            return Ok(());
        }
        let deed = match self {
            Self::Account | Self::Admin => "do this".to_owned(),
            Self::Read(kind) => format!("read {}", kind.plural),
            Self::Write(kind) => format!("write {}", kind.plural),
            Self::ReadCredentials => "read these credentials".to_owned(),
        };
        let place = match key.namespace.as_str() {
            "" => String::new(),
            namespace => format!(" in namespace {namespace}"),
        };
        let cure = match (actor.binding(), self) {
            (Some(_), _) => "an application's token reads only its own binding's credentials",
            (None, Self::Admin) => "it needs the admin role",
            (None, _) => "ask an admin for a grant",
        };
        Err(Error::forbidden(
            "",
            format!("{} may not {deed}{place}; {cure}", actor.name()),
        ))
    }
}
