//! A caller's request to change one object, from its body to the committed result.

use std::sync::Arc;

use sutler_api::{CauseReason, ObjectKey};

use super::{handle::Registry, patch::Patch};
use crate::{
    core::{
        access::Actor,
        admission::{DeleteOptions, Effect, Outcome, Rules, Submitted, Writer},
        objects::{PublicJson, Stored, keys},
        share::work,
    },
    support::error::{Error, Result},
};

pub enum Edit<K> {
    Create(Submitted<K>),
    Replace(Submitted<K>),
    /// Applied to the newest version on each try, so that concurrent patches are never lost.
    Patch(Patch),
    ReplaceStatus(Submitted<K>),
    PatchStatus(Patch),
    Rollback(u64),
    /// `expected` holds the `uid` and `resourceVersion` that the caller requires, if any.
    Delete {
        options: DeleteOptions,
        expected: K,
    },
}

#[derive(Clone, Copy, Default)]
pub struct EditOptions {
    pub dry_run: bool,
    pub if_generation: Option<u64>,
}

/// What an edit came to.
pub struct Applied {
    pub effect: Effect,
    pub object: PublicJson,
    pub warnings: Vec<String>,
}

impl<K: Rules> Edit<K> {
    pub async fn stage(&self, writer: Writer, key: &ObjectKey) -> Result<Outcome<K>> {
        let patched = async |patch: &Patch| {
            work::reserve(patch.growth()).await?;
            patch.apply(writer.require::<K>(key).await?.object.to_value())
        };
        match self {
            Self::Create(submitted) => writer.create(submitted.clone()).await,
            Self::Replace(submitted) => writer.put(submitted.clone()).await,
            Self::Patch(patch) => {
                writer
                    .update(Submitted::read(patched(patch).await?, key)?)
                    .await
            }
            Self::ReplaceStatus(submitted) => writer.update_status(submitted.clone()).await,
            Self::PatchStatus(patch) => {
                writer
                    .update_status(Submitted::read_status(patched(patch).await?, key)?)
                    .await
            }
            Self::Rollback(generation) => writer.rollback(key, *generation).await,
            Self::Delete { options, expected } => {
                writer.require_version(expected).await?;
                writer.delete(key, *options).await
            }
        }
    }
}

impl Registry {
    /// Commits the one write that `stage` makes to the object at `key`.
    pub async fn apply<K: Rules, F>(
        &self,
        actor: &Actor,
        key: &ObjectKey,
        options: EditOptions,
        stage: impl Fn(Writer) -> F + Sync,
    ) -> Result<Applied>
    where
        F: Future<Output = Result<Outcome<K>>>,
    {
        let stage = &stage;
        let attempt = |writer: Writer| async move {
            writer.journal().leave_to_the_request(K::INFO, key);
            if let Some(expected) = options.if_generation {
                require_generation(writer.get::<K>(key).await?, expected)?;
            }
            let outcome = stage(writer.clone()).await?;
            if options.dry_run {
                K::check_dry_run(&writer, &outcome).await?;
            }
            Ok(outcome)
        };
        let (outcome, committed) = self.run(actor, !options.dry_run, attempt).await?;
        let Outcome {
            effect,
            stored,
            json,
            warnings,
        } = outcome;
        let written =
            committed.and_then(|committed| committed.revision_of(&keys::object(K::INFO, key)));
        let revision = written.or_else(|| stored.object.metadata().resource_version.parse().ok());
        let json = json.unwrap_or_else(|| {
            let mut object = stored.object.clone();
            object.metadata_mut().resource_version.clear();
            object.to_json().into()
        });
        Ok(Applied {
            effect,
            object: PublicJson { json, revision },
            warnings,
        })
    }
}

fn require_generation<K: Rules>(stored: Option<Arc<Stored<K>>>, expected: u64) -> Result<()> {
    let message = match stored.map(|stored| stored.object.metadata().generation) {
        generation if generation.unwrap_or(0) == expected => return Ok(()),
        Some(generation) => format!(
            "the generation is now {generation}; read the object again and redo your change"
        ),
        None => "the object does not exist; leave this out, or give 0, to create it".to_owned(),
    };
    Err(Error::conflict(
        "ifGeneration",
        CauseReason::StaleVersion,
        message,
    ))
}
