//! The first admin token: the one in the environment, else the saved one, else a new one.
//!
//! Replicas have a data directory each, so they agree on a token that one of them made by storing its hash.

use std::{env, fs, path::Path};

use anyhow::{Context, Result, ensure};
use sutler_store::durable;

use super::{logs::say, secrets::read};
use crate::{
    core::{access::Actor, objects::keys, registry::Registry},
    support::error::{self, Error},
    tenancy::tokens::{self, TokenHash},
};

const VARIABLE: &str = "SUTLER_ADMIN_TOKEN";
const SHARED_HASH: &str = "admin-token-hash";

pub(super) struct AdminToken {
    pub hash: TokenHash,
    /// `None` if another replica made it.
    pub text: Option<String>,
}

impl AdminToken {
    /// `is_shared` says whether other replicas may use the store.
    pub async fn find(data_dir: &Path, registry: &Registry, is_shared: bool) -> Result<Self> {
        let given = env::var_os(VARIABLE).unwrap_or_default();
        if let Some(token) = usable(VARIABLE, &given.to_string_lossy())? {
            unshare(registry).await?;
            return Ok(Self::known(token));
        }
        let path = data_dir.join("admin.token");
        let place = path.display().to_string();
        let saved = usable(&place, &read(&path)?.unwrap_or_default())?;
        let is_new = saved.is_none();
        // It is saved before it is shared, so that no crash leaves a hash whose token nobody has.
        let token = saved.map_or_else(|| make(&path), Ok)?;
        if !is_shared {
            unshare(registry).await?;
        } else if let Some(hash) = share(registry, &TokenHash::of(&token)).await? {
            if is_new {
                fs::remove_file(&path).with_context(|| format!("cannot remove {place}"))?;
                tracing::info!("the admin token is the one that the first replica printed");
            } else {
                tracing::warn!(
                    "ignoring {place}: the admin token is the one that the first replica printed"
                );
            }
            return Ok(Self { hash, text: None });
        }
        if is_new {
            say(&format!("Admin token, also saved as {place}: {token}"));
        }
        Ok(Self::known(token))
    }

    fn known(token: String) -> Self {
        Self {
            hash: TokenHash::of(&token),
            text: Some(token),
        }
    }
}

/// `None` for blank text.
fn usable(source: &str, text: &str) -> Result<Option<String>> {
    // `$(cat FILE)` keeps a byte-order mark.
    let token = text.trim_start_matches('\u{FEFF}').trim();
    ensure!(
        !token.contains(['\r', '\n']),
        "{source} has several lines; put only the admin token in it"
    );
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "the admin token in {source} cannot be sent in a header; use only ASCII letters, digits and punctuation"
    );
    Ok((!token.is_empty()).then(|| token.to_owned()))
}

fn make(path: &Path) -> Result<String> {
    let (_, token) = tokens::generate()?;
    durable::write(path, format!("{token}\n").as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(token)
}

/// Stores `ours`, unless another replica's hash is there first. Then it gives that one.
async fn share(registry: &Registry, ours: &TokenHash) -> error::Result<Option<TokenHash>> {
    let key = &keys::server_fact(SHARED_HASH);
    registry
        .transact(&Actor::server(), |writer| async move {
            if let Some(entry) = writer.raw().get(key).await? {
                let stored: TokenHash =
                    serde_json::from_slice(&entry.value).map_err(Error::internal)?;
                return Ok((stored != *ours).then_some(stored));
            }
            let value = serde_json::to_vec(ours).map_err(Error::internal)?;
            writer.raw().put(key.as_str(), value.into());
            Ok(None)
        })
        .await
}

/// Keeps a token that has been replaced from coming back at a later start, or with a backup.
async fn unshare(registry: &Registry) -> error::Result<()> {
    let key = &keys::server_fact(SHARED_HASH);
    registry
        .transact(&Actor::server(), |writer| async move {
            if writer.raw().get(key).await?.is_some() {
                writer.raw().delete(key.as_str());
            }
            Ok(())
        })
        .await
}
