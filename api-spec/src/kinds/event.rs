//! Event: something that happened to an object.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Column, Faults, KindInfo, Scope, Timestamp, Writers, is_default};

object! {
    /// Something that happened to an object. Repeats are counted, not stored again. Kept for 7 days.
    Event {
        pub involved_object: InvolvedObject,
        #[serde(rename = "type")]
        pub type_: EventType,
        /// One stable word.
        pub reason: String,
        pub message: String,
        /// How often it has happened.
        pub count: u64,
        #[serde(skip_serializing_if = "is_default")]
        pub first_timestamp: Option<Timestamp>,
        #[serde(skip_serializing_if = "is_default")]
        pub last_timestamp: Option<Timestamp>,
    }
    KindInfo {
        kind: "Event",
        plural: "events",
        short_names: &["sev"],
        scope: Scope::Namespace,
        writers: Writers::Server,
        has_status: false,
        has_revisions: false,
        columns: &[
            Column { name: "Type", pointer: "/type" },
            Column { name: "Reason", pointer: "/reason" },
            Column { name: "Kind", pointer: "/involvedObject/kind" },
            Column { name: "Object", pointer: "/involvedObject/name" },
            Column { name: "Count", pointer: "/count" },
            Column { name: "Message", pointer: "/message" },
        ],
        reasons: &[],
    };

    /// An Event has no spec, so it stays at its first generation.
    fn same_spec(&self, _other: &Self) -> bool {
        true
    }

    fn check(&self, _faults: &mut Faults) {}
}

/// Whether an Event needs attention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum EventType {
    #[default]
    Normal,
    Warning,
}

/// The object that an Event is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InvolvedObject {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    pub name: String,
    pub uid: String,
}
