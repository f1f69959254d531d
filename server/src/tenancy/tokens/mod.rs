//! Tokens of Accounts and bindings. Only a hash of each is stored, and each goes with its owner.
//!
//! A token reads `sutler_{id}_{secret}`. The secret is 256 random bits, so a plain hash cannot be reversed.

pub mod authenticator;
pub mod routes;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use sutler_api::{CauseReason, Timestamp, Token};
use sutler_store::Term;

use crate::{
    core::objects::{Index, IndexedKeys, Txn},
    support::error::{Error, Refused, Result},
};

pub const TOKEN_OWNERS: Index = Index::new("token-owner", 1);

const PREFIX: &str = "sutler_";
const KEYS: &str = "t/";
const ID_LENGTH: usize = 16;
const MOST_PER_OWNER: usize = 1000;

/// Compared in constant time.
#[derive(Clone, Serialize, Deserialize)]
pub struct TokenHash([u8; 32]);

impl TokenHash {
    pub fn of(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }
}

impl PartialEq for TokenHash {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

/// A token that a caller showed, in a form that is safe to keep.
#[derive(Clone)]
pub struct PresentedToken {
    pub store_key: String,
    hash: TokenHash,
}

impl PresentedToken {
    pub fn new(token: &str, hash: TokenHash) -> Option<Self> {
        let id = token.strip_prefix(PREFIX)?.get(..ID_LENGTH)?;
        Some(Self {
            store_key: store_key(id),
            hash,
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredToken {
    id: String,
    hash: TokenHash,
    /// The store key of its Account or binding.
    pub owner: String,
    created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

impl StoredToken {
    fn is_live(&self, now: Timestamp) -> bool {
        self.expires_at.is_none_or(|expiry| now < expiry)
    }

    fn described(&self) -> Token {
        Token {
            id: self.id.clone(),
            token: None,
            created_at: Some(self.created_at),
            expires_at: self.expires_at,
        }
    }
}

/// A new token's id and text.
pub fn generate() -> Result<(String, String)> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(Error::internal)?;
    let id = format!(
        "{:0ID_LENGTH$x}",
        getrandom::u64().map_err(Error::internal)?
    );
    let token = format!("{PREFIX}{id}_{}", URL_SAFE_NO_PAD.encode(secret));
    Ok((id, token))
}

/// Makes a token for the object at store key `owner`, and clears its expired ones away.
pub async fn issue(txn: &Txn, owner: &str, expires_at: Option<Timestamp>) -> Result<Token> {
    let (live, expired): (Vec<_>, _) = held_by(txn, owner)
        .await?
        .into_iter()
        .partition(|held| held.is_live(txn.now()));
    if live.len() >= MOST_PER_OWNER {
        let message = format!("it already has the limit of {MOST_PER_OWNER} tokens; revoke some");
        return Err(Error::conflict("", CauseReason::LimitExceeded, message));
    }
    expired.iter().for_each(|held| forget(txn, held));
    let (id, token) = generate()?;
    let key = store_key(&id);
    let held = StoredToken {
        id,
        hash: TokenHash::of(&token),
        owner: owner.to_owned(),
        created_at: txn.now(),
        expires_at,
    };
    txn.raw().put(
        key.as_str(),
        serde_json::to_vec(&held).map_err(Error::internal)?.into(),
    );
    txn.raw().reindex(&key, &[], &[owned_by(owner)]);
    Ok(Token {
        token: Some(token),
        ..held.described()
    })
}

/// The owner's tokens that still work, oldest first.
pub async fn list(txn: &Txn, owner: &str) -> Result<Vec<Token>> {
    let mut tokens = held_by(txn, owner).await?;
    tokens.sort_by_key(|held| held.created_at);
    Ok(tokens
        .iter()
        .filter(|held| held.is_live(txn.now()))
        .map(StoredToken::described)
        .collect())
}

pub async fn revoke(txn: &Txn, owner: &str, id: &str) -> Result<Token> {
    let held = read(txn, &store_key(id))
        .await?
        .filter(|held| held.owner == owner);
    let held = held.ok_or_else(|| {
        Error::refused(
            Refused::NotFound,
            "no such token; list the tokens to see their ids",
        )
    })?;
    forget(txn, &held);
    Ok(held.described())
}

pub async fn revoke_all(txn: &Txn, owner: &str) -> Result<()> {
    held_by(txn, owner)
        .await?
        .iter()
        .for_each(|held| forget(txn, held));
    Ok(())
}

/// What is held about a token, if it is genuine and has not expired.
pub async fn verify(txn: &Txn, token: &PresentedToken) -> Result<Option<StoredToken>> {
    Ok(read(txn, &token.store_key)
        .await?
        .filter(|held| held.hash == token.hash && held.is_live(txn.now())))
}

async fn held_by(txn: &Txn, owner: &str) -> Result<Vec<StoredToken>> {
    let mut tokens = Vec::new();
    for key in txn.raw().lookup(&owned_by(owner), usize::MAX).await? {
        tokens.extend(read(txn, &key).await?);
    }
    Ok(tokens)
}

async fn read(txn: &Txn, key: &str) -> Result<Option<StoredToken>> {
    txn.raw()
        .get(key)
        .await?
        .map(|entry| serde_json::from_slice(&entry.value).map_err(Error::internal))
        .transpose()
}

fn forget(txn: &Txn, held: &StoredToken) {
    let key = store_key(&held.id);
    txn.raw().reindex(&key, &[owned_by(&held.owner)], &[]);
    txn.raw().delete(key);
}

fn store_key(id: &str) -> String {
    format!("{KEYS}{id}")
}

fn owned_by(owner: &str) -> Term {
    TOKEN_OWNERS.term(&[owner])
}

pub fn index() -> IndexedKeys {
    IndexedKeys {
        index: TOKEN_OWNERS,
        prefix: KEYS.to_owned(),
        terms: |_, entry| {
            let held: StoredToken =
                serde_json::from_slice(&entry.value).map_err(Error::internal)?;
            Ok(vec![owned_by(&held.owner)])
        },
    }
}
