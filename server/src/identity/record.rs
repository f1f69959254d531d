//! How an IdentityProvider is kept. What its issuer last said is stored with it, so that every replica
//! has the keys, and has them after a restart while the issuer is down.

use serde::{Deserialize, Serialize};
use sutler_api::IdentityProvider;

use super::discovery::Discovered;
use crate::core::objects::{Persist, Stored};

pub const PROVIDERS: &str = "o/identityproviders/";

pub type Provider = Stored<IdentityProvider>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderRecord {
    pub discovered: Option<Discovered>,
}

impl Persist for IdentityProvider {
    type Record = ProviderRecord;
    const HOT: bool = true;
}

impl Provider {
    pub(super) fn name(&self) -> &str {
        &self.object.metadata.name
    }

    /// Nothing that an earlier `issuer` said.
    pub(super) fn discovered(&self) -> Option<&Discovered> {
        (self.record.discovered.as_ref()).filter(|it| it.metadata.issuer == self.object.spec.issuer)
    }

    /// One that only a finalizer holds counts as gone.
    pub(super) fn is_live(&self) -> bool {
        !self.object.metadata.is_deleting()
    }
}
