//! How Secrets are kept, and how their users are found.

use sutler_api::{ObjectKey, Secret};
use sutler_store::Term;

use crate::objects::persist::Persist;

impl Persist for Secret {
    type Record = ();
    const SEALED: bool = true;
}

/// Leads to the objects that must wake when this Secret changes: a Broker that signs in with it, or a
/// binding that adds its keys.
pub fn readers(secret: &ObjectKey) -> Term {
    Term::new("secret-readers", &[&secret.namespace, &secret.name])
}
