//! What one caller may see of one kind, beyond what its route's permission has settled.

use futures_util::future::BoxFuture;
use sutler_api::KindInfo;

use super::handle::Registry;
use crate::{
    core::{
        access::{Actor, Permission, Readers},
        objects::{ObjectRef, PublicJson},
    },
    support::error::Result,
};

/// Says whether one caller may see an object.
pub type Filter = Box<dyn Fn(&PublicJson) -> Result<bool> + Send + Sync>;
pub type MakeFilter = for<'a> fn(&'a Registry, &'a Actor) -> BoxFuture<'a, Result<Filter>>;

pub(super) enum Visibility {
    Everything,
    /// The objects for whose namespace it is among the kind's readers.
    AsReader(Actor, Readers),
    Filtered(Filter),
}

impl Visibility {
    pub async fn of(registry: &Registry, actor: &Actor, kind: &KindInfo) -> Result<Self> {
        if actor.is_admin() {
            return Ok(Self::Everything);
        }
        let kind = registry.features().kind(kind);
        let readers = kind.map_or(Readers::Admins, |kind| kind.readers);
        Ok(match kind.and_then(|kind| kind.filter) {
            Some(make) => Self::Filtered(make(registry, actor).await?),
            None => Self::AsReader(actor.clone(), readers),
        })
    }

    pub fn shows(&self, store_key: &str, object: &PublicJson) -> Result<bool> {
        match self {
            Self::Everything => Ok(true),
            Self::AsReader(actor, readers) => Ok(ObjectRef::parse(store_key)
                .is_some_and(|it| Permission::Read(it.kind, *readers).allows(actor, &it.key))),
            Self::Filtered(filter) => filter(object),
        }
    }
}
