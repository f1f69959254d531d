//! Who asked for something, as stored records and calls to brokers name them.

use serde::{Deserialize, Serialize};
use sutler_api::Grant;

/// What is remembered of an actor, so that later work can be done in its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Author {
    pub name: String,
    /// The uid of its Account or IdentityProvider; empty for the server and for the first admin token, which have none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The id of the API request, which travels on to the broker. Empty for the server's own work.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub request_id: String,
    /// What its JWT granted, since the token is gone by the time that later work is done.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Grant>,
}
