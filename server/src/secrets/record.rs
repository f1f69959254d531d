//! How Secrets are kept, and how their users are found.

use std::collections::BTreeMap;

use sutler_api::{JsonObject, ObjectKey, Secret};
use sutler_store::Term;

use crate::{
    core::objects::{Index, Persist, Txn},
    support::{document::Size, error::Result},
};

pub const SECRET_READERS: Index = Index::new("secret-readers", 1);

/// The most that the Secrets which one object names may hold between them.
pub const MOST_NAMED: Size = Size {
    bytes: 2 * Size::OBJECT.bytes,
    ..Size::OBJECT
};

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
    /// The values of those of the named Secrets that exist. It stops reading once they [`are_too_large`].
    pub async fn secret_values(&self, namespace: &str, names: Vec<&str>) -> Result<SecretValues> {
        let mut values = SecretValues::new();
        for name in names {
            if !values.contains_key(name)
                && let Some(secret) = self.get::<Secret>(&ObjectKey::new(namespace, name)).await?
            {
                values.insert(name.to_owned(), secret.object.values.clone());
                if are_too_large(&values) {
                    break;
                }
            }
        }
        Ok(values)
    }
}

/// One alone never is, so that whatever could be stored can be used.
pub fn are_too_large(secrets: &SecretValues) -> bool {
    secrets.len() > 1
        && !secrets
            .values()
            .map(Size::of_fields)
            .sum::<Size>()
            .fits(MOST_NAMED)
}

/// The values of the Secrets that a spec names and that exist, by name.
pub type SecretValues = BTreeMap<String, JsonObject>;
