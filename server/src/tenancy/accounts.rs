//! From an Account, or a stored author, to the actor that has its rights.

use std::sync::Arc;

use sutler_api::{Account, ObjectKey};

use crate::{
    core::{access::Actor, admission::Writer, objects::Txn},
    identity,
    support::{author::Author, error::Result},
};

impl Actor {
    pub fn account(account: &Account) -> Self {
        let Account { metadata, spec, .. } = account;
        let grants = if metadata.is_deleting() {
            Vec::new()
        } else {
            spec.grants.clone()
        };
        Self::with_grants(&metadata.name, &metadata.uid, grants)
    }

    /// The actor that `author` stands for, given the Account that has its name now.
    /// One whose Account has gone may do nothing.
    pub fn resume(author: &Author, account: Option<&Account>) -> Self {
        let own = account.filter(|account| account.metadata.uid == author.uid);
        let mut actor = Self::built_in(author)
            .or_else(|| own.map(Self::account))
            .unwrap_or_else(|| Self::with_grants("", "", Vec::new()));
        actor.author = author.clone();
        actor
    }
}

/// `author`, with the rights that its Account has now, or that its JWT gave.
pub(super) async fn actor_of(txn: &Txn, author: &Author) -> Result<Actor> {
    if let Some(actor) = identity::resume_signed_in(txn, author).await? {
        return Ok(actor);
    }
    let account = txn
        .get::<Account>(&ObjectKey::server_wide(&author.name))
        .await?;
    Ok(Actor::resume(
        author,
        account.as_ref().map(|account| &account.object),
    ))
}

impl Writer {
    /// Writes in the same transaction as `author`, with the rights that its Account has now.
    pub async fn on_behalf_of(&self, author: &Author) -> Result<Self> {
        Ok(Self::new(
            Txn::clone(self),
            Arc::new(actor_of(self, author).await?),
        ))
    }
}
