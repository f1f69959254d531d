//! Lists, read from one snapshot a page at a time, so that none is ever held whole in memory.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use sutler_api::{CauseReason, ListMeta};
use sutler_store::{Pages, Revision};

use super::{handle::Registry, query::Query, visibility::Visibility};
use crate::{
    core::{access::Actor, objects::PublicJson, share::work},
    support::error::{Error, Refused, Result},
};

pub struct Listing {
    registry: Registry,
    pages: Pages,
    query: Query,
    visibility: Visibility,
    /// Every page is read at the revision of the first.
    revision: Revision,
    /// A `continue` token names this and not the last key read, which may be an object that the caller cannot see.
    last_given: Option<Arc<str>>,
    room: usize,
    has_begun: bool,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Reading,
    Exhausted,
    PageFull,
}

impl Registry {
    /// Starts a list of at most `limit` objects, after the page that gave `continue_token`.
    pub async fn list(
        &self,
        actor: &Actor,
        query: Query,
        limit: Option<usize>,
        continue_token: Option<&str>,
    ) -> Result<Listing> {
        let visibility = Visibility::of(self, actor, query.kind).await?;
        let resumed = continue_token
            .map(|token| resume(token, &query))
            .transpose()?;
        let (revision, after) = resumed.unzip();
        let snapshot = match revision.or(query.revision) {
            Some(revision) => self.store().snapshot_at(revision).await?,
            None => self.store().snapshot().await?,
        };
        let revision = snapshot.revision();
        let room = limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let registry = self.clone();
        Ok(Listing {
            registry,
            pages: snapshot.pages(&query.prefix, after),
            query,
            visibility,
            revision,
            last_given: None,
            room,
            has_begun: false,
            state: State::Reading,
        })
    }
}

impl Listing {
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// The next objects, in name order. Empty at the end.
    pub async fn next(&mut self) -> Result<Vec<PublicJson>> {
        let mut objects = Vec::new();
        while objects.is_empty() && self.state == State::Reading {
            // Each page takes a turn of its own, since a selector may pass over any number of them.
            if self.has_begun {
                work::pause();
            }
            work::proceed().await;
            let Some(entries) = self.pages.next().await? else {
                self.state = State::Exhausted;
                break;
            };
            self.has_begun = true;
            for entry in entries {
                let object = self.registry.codec().public(&entry)?;
                if !self.visibility.shows(&entry.key, &object)? || !self.query.matches(&object)? {
                    continue;
                }
                if self.room == 0 {
                    self.state = State::PageFull;
                    break;
                }
                self.room -= 1;
                self.last_given = Some(entry.key);
                objects.push(object);
            }
        }
        Ok(objects)
    }

    /// Complete once `next` has come to the end.
    pub fn metadata(&self) -> ListMeta {
        let last = self
            .last_given
            .as_ref()
            .filter(|_| self.state == State::PageFull);
        ListMeta {
            resource_version: self.revision.to_string(),
            continue_: last.map(|key| URL_SAFE_NO_PAD.encode(format!("{} {key}", self.revision))),
        }
    }
}

fn resume(token: &str, query: &Query) -> Result<(Revision, Arc<str>)> {
    let read = || {
        let text = String::from_utf8(URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
        let (revision, key) = text
            .split_once(' ')
            .filter(|(_, key)| key.starts_with(&query.prefix))?;
        Some((revision.parse().ok()?, key.into()))
    };
    read().ok_or_else(|| {
        let message = "is not a token of this list; pass metadata.continue unchanged, or leave it out to start again";
        Error::because(Refused::BadRequest, "continue", CauseReason::Invalid, message)
    })
}
