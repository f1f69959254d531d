//! How Events are named, and how the oldest are found.

use sha2::{Digest, Sha256};
use sutler_api::{Event, Timestamp, selector::Selector};
use sutler_store::Term;

use crate::core::objects::{Index, Persist};

pub const EVENT_AGES: Index = Index::new("event-age", 1);

/// Leaves room in a name for the digest.
const LONGEST_STEM: usize = 230;

impl Persist for Event {
    type Record = ();
    const AUDITED: bool = false;

    fn index_terms(&self, _record: &()) -> Vec<Term> {
        // By the hour, so that a repeat seldom moves the entry.
        let hour = self
            .last_timestamp
            .unwrap_or(Timestamp::UNIX_EPOCH)
            .as_second()
            / 3600;
        vec![EVENT_AGES.term(&[&format!("{hour:08}")])]
    }

    fn name_prefix(fields: &Selector) -> &str {
        fields
            .pinned("metadata.name")
            .or(fields.pinned("involvedObject.name").map(stem))
            .unwrap_or_default()
    }
}

/// Leads to every Event, in the order of the hour in which each last happened.
pub fn oldest_first() -> Term {
    EVENT_AGES.term(&[])
}

/// The same for every repeat of an Event, and starting with its object's name, so those lie together.
pub fn name_of(event: &Event) -> String {
    let digest = Sha256::digest(
        [
            &event.involved_object.uid,
            "\n",
            &event.reason,
            "\n",
            &event.message,
        ]
        .concat(),
    );
    let short = digest
        .iter()
        .take(8)
        .fold(0, |short: u64, byte| short << 8 | u64::from(*byte));
    format!("{}.{short:016x}", stem(&event.involved_object.name))
}

fn stem(name: &str) -> &str {
    name[..name.floor_char_boundary(LONGEST_STEM)].trim_end_matches(['-', '.'])
}
