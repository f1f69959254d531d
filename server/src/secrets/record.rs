//! How Secrets are kept, and how their users are found.

use std::collections::BTreeMap;

use sutler_api::{JsonObject, ObjectKey, Secret};
use sutler_store::Term;

use crate::{
    core::objects::{Index, Persist, Txn},
    support::error::Result,
};

pub const SECRET_READERS: Index = Index::new("secret-readers", 1);

impl Persist for Secret {
    type Record = ();
    const SEALED: bool = true;
}

/// Leads to the objects that must wake when this Secret changes: a Broker that signs in with it, or a
/// binding that adds its keys.
pub fn readers(secret: &ObjectKey) -> Term {
    SECRET_READERS.term(&[&secret.namespace, &secret.name])
}

impl Txn {
    /// The values of those of the named Secrets that exist.
    pub async fn secret_values(&self, namespace: &str, names: Vec<&str>) -> Result<SecretValues> {
        let mut values = SecretValues::new();
        for name in names {
            if let Some(secret) = self.get::<Secret>(&ObjectKey::new(namespace, name)).await? {
                values.insert(name.to_owned(), secret.object.values.clone());
            }
        }
        Ok(values)
    }
}

/// The values of the Secrets that a spec names and that exist, by name.
pub type SecretValues = BTreeMap<String, JsonObject>;
