//! The one table that says what a broker's reply means. What to do about it is for the operation engine.
//!
//! A broker's words pass through here on their way to status and Events, so here they are redacted.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sutler_api::{JsonObject, MAX_NESTING, Timestamp};

use super::{
    IS_GONE, WOULD_DESTROY,
    details::{attributes_in, drifted_settings_in, endpoints_in, warnings_in},
    redact::{Redactor, secrets_among},
    request::{BrokerRequest, RequestKind},
    transport::{Answer, Outcome},
};
use crate::support::document;

/// OSB's own limit. A longer one would not fit the URL of a poll.
const LONGEST_TOKEN: usize = 10_000;
/// Status shows the dashboard and the version, and has to stay small.
const LONGEST_URL: usize = 16 << 10;
const LONGEST_VERSION: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The request succeeded, or a poll says that the operation did.
    Done,
    /// A 202, or a poll that says `in progress`.
    Working,
    /// A poll says `failed`.
    Failed,
    /// Nothing happened, and the same request may well work later.
    TryLater,
    /// Nothing happened, and the request is at fault.
    Refused,
    /// A create's 409: the id is taken.
    Conflict,
    /// A delete's 422: something else is going on.
    Blocked,
    /// A 410.
    Gone,
    /// The 404 of a DELETE, a poll or a fetch.
    NotFound,
    /// A create's malformed 200: the id may have been in use before.
    Unreadable,
    /// An answer that does not say whether anything happened.
    Unclear,
    /// No answer from the broker itself: the request may have arrived, and may yet.
    Unanswered,
}

/// The table. `is_sound` is whether the body is a JSON object whose known fields have the right types.
fn meaning_of(kind: &RequestKind, status: u16, is_sound: bool, body: &JsonObject) -> Meaning {
    use RequestKind::{Catalog, Create, Delete, Fetch, FetchInstance, Poll, Update};
    let says = |field, word| text(body, field) == Some(word);
    match (kind, status) {
        (Delete | Catalog | FetchInstance, 200) => Meaning::Done,
        (Delete, 202) => Meaning::Working,
        (Delete, 422) => Meaning::Blocked,
        (Delete | Poll(_) | Fetch | FetchInstance, 410) => Meaning::Gone,
        (Fetch | FetchInstance, 404) if body.get(IS_GONE) == Some(&Value::Bool(true)) => {
            Meaning::Gone
        }
        (_, 401 | 403 | 408 | 412 | 429) => Meaning::TryLater,
        (_, 400..=499) if says("error", "ConcurrencyError") => Meaning::TryLater,
        (Delete | Poll(_) | Fetch | FetchInstance, 404) => Meaning::NotFound,
        (Create(_), 409) => Meaning::Conflict,
        (_, 400..=499) => Meaning::Refused,
        // A gateway that gives up on the broker speaks only for itself.
        (Create(_), 502..=504) => Meaning::Unanswered,
        (Create(_), 200) if !is_sound => Meaning::Unreadable,
        _ if !is_sound => Meaning::Unclear,
        (Create(_), 200 | 201) | (Update(_) | Fetch, 200) => Meaning::Done,
        (Create(_) | Update(_), 202) => Meaning::Working,
        (Poll(_), 200) if says("state", "succeeded") => Meaning::Done,
        (Poll(_), 200) if says("state", "in progress") => Meaning::Working,
        (Poll(_), 200) if says("state", "failed") => Meaning::Failed,
        _ => Meaning::Unclear,
    }
}

type Field = (&'static str, fn(&Value) -> bool);

const OPERATION: Field = ("/operation", |token| {
    token
        .as_str()
        .is_some_and(|token| token.chars().count() <= LONGEST_TOKEN)
});
const POLL_FIELDS: &[Field] = &[
    ("/state", Value::is_string),
    ("/description", Value::is_string),
    ("/instance_usable", Value::is_boolean),
    ("/update_repeatable", Value::is_boolean),
];
const INSTANCE_FIELDS: &[Field] = &[
    OPERATION,
    ("/dashboard_url", Value::is_string),
    ("/metadata", Value::is_object),
];
const FETCHED_INSTANCE_FIELDS: &[Field] = &[
    ("/plan_id", Value::is_string),
    ("/parameters", Value::is_object),
    ("/dashboard_url", Value::is_string),
];
const BINDING_FIELDS: &[Field] = &[
    OPERATION,
    ("/credentials", Value::is_object),
    ("/endpoints", Value::is_array),
    ("/metadata", Value::is_object),
    ("/metadata/expires_at", Value::is_string),
    ("/metadata/renew_before", Value::is_string),
    ("/route_service_url", Value::is_string),
    ("/syslog_drain_url", Value::is_string),
    ("/volume_mounts", Value::is_array),
];

/// The body if it is sound, or else what is wrong with it. A `null` counts as absent.
fn sound_body(request: &BrokerRequest, answer: &Answer) -> Result<JsonObject, String> {
    answer.body.as_ref().map_err(String::clone)?;
    if answer.has_too_many_values() {
        return Err(format!("the body is over {}", Answer::LIMIT.values_limit()));
    }
    let body = Value::Object(answer.object().ok_or("the body is not a JSON object")?);
    // Parts of it are stored, and must be readable again.
    if document::depth(&body) > MAX_NESTING {
        return Err(format!(
            "the body is nested deeper than the limit of {MAX_NESTING}"
        ));
    }
    if !serde_json::from_str::<Value>(&body.to_string()).is_ok_and(|reread| reread == body) {
        return Err("the body has a key that the JSON parser reserves".to_owned());
    }
    let known = match request.kind {
        RequestKind::Poll(_) => POLL_FIELDS,
        RequestKind::Delete => &[OPERATION],
        RequestKind::Catalog | RequestKind::FetchInstance => &[],
        _ if request.target.is_binding() => BINDING_FIELDS,
        RequestKind::Fetch => FETCHED_INSTANCE_FIELDS,
        RequestKind::Create(_) | RequestKind::Update(_) => INSTANCE_FIELDS,
    };
    let is_wrong = |(pointer, fits): &&Field| {
        body.pointer(pointer)
            .is_some_and(|value| !value.is_null() && !fits(value))
    };
    match (known.iter().find(is_wrong), body) {
        (None, Value::Object(body)) => Ok(body),
        (wrong, _) => Err(format!(
            "{} is malformed",
            wrong.map_or("the body", |(pointer, _)| pointer.trim_start_matches('/'))
        )),
    }
}

/// A plan and parameters as a broker shows them. It may leave out any of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    pub plan_id: Option<String>,
    pub parameters: JsonObject,
}

impl Observed {
    pub fn is_empty(&self) -> bool {
        self.plan_id.is_none() && self.parameters.is_empty()
    }
}

/// A classified reply. Its texts are redacted; its credentials and parameters are not.
#[derive(Clone, Debug)]
pub struct Reply {
    pub meaning: Meaning,
    /// `None` if no answer came.
    pub status: Option<u16>,
    /// What happened, in the broker's words where it gave any. For a usable poll, its `description` alone.
    pub words: String,
    pub retry_after: Option<Duration>,
    pub dashboard_url: Option<String>,
    pub attributes: Option<JsonObject>,
    pub drifted_settings: BTreeSet<String>,
    pub endpoints: Vec<Value>,
    pub warnings: Vec<String>,
    body: JsonObject,
}

impl Reply {
    /// `redactor` holds what the call was authenticated with.
    pub fn of(
        request: &BrokerRequest,
        outcome: &Outcome,
        mut redactor: Redactor,
        now: Timestamp,
    ) -> Self {
        let answer = match outcome {
            Outcome::NotReached(why) => {
                return Self::bare(
                    Meaning::TryLater,
                    format!("the broker was not reached: {}", redactor.clean(why)),
                );
            }
            Outcome::NoAnswer(why) => {
                return Self::bare(
                    Meaning::Unanswered,
                    format!("the broker did not answer: {}", redactor.clean(why)),
                );
            }
            Outcome::Answer(answer) => answer,
        };
        let is_success = (200..300).contains(&answer.status);
        let (body, flaw) = match is_success.then(|| sound_body(request, answer)) {
            Some(Ok(body)) => (body, None),
            Some(Err(flaw)) => (JsonObject::new(), Some(flaw)),
            None => (answer.object().unwrap_or_default(), None),
        };
        let meaning = meaning_of(&request.kind, answer.status, flaw.is_none(), &body);

        request
            .sensitive_values
            .parameters
            .values()
            .for_each(|value| redactor.add(value));
        // Before credentials join the redactor, since they name the same hosts.
        let dashboard_url = text(&body, "dashboard_url")
            .filter(|_| is_success)
            .filter(|url| url.len() <= LONGEST_URL)
            .map(|url| redactor.redact(url));
        let endpoints = endpoints_in(&body, &redactor);
        (request.sensitive_values.earlier.iter()).for_each(|value| redactor.add(value));
        match body.get("credentials") {
            Some(Value::Object(given)) => secrets_among(given).for_each(|it| redactor.add(it)),
            other => other.into_iter().for_each(|it| redactor.add(it)),
        }

        let status = answer.status;
        let words = match (meaning, flaw) {
            (Meaning::Done | Meaning::Working | Meaning::Failed, _) => {
                redactor.clean(text(&body, "description").unwrap_or_default())
            }
            (_, Some(flaw)) => format!("the broker answered {status}, but {flaw}"),
            (_, None) if is_success => {
                format!("the broker answered {status}, but with no outcome that OSB defines")
            }
            (_, None) => complaint(answer, &body, &redactor) + cure_for(status),
        };
        Self {
            meaning,
            status: Some(status),
            words,
            retry_after: answer.retry_after(now),
            dashboard_url,
            drifted_settings: drifted_settings_in(&body, &redactor),
            attributes: attributes_in(&body, &redactor).filter(|_| is_success),
            endpoints,
            warnings: warnings_in(&body, &redactor),
            body,
        }
    }

    /// A reply that says nothing but its meaning.
    pub fn bare(meaning: Meaning, words: String) -> Self {
        Self {
            meaning,
            words,
            status: None,
            retry_after: None,
            dashboard_url: None,
            attributes: None,
            drifted_settings: BTreeSet::new(),
            endpoints: Vec::new(),
            warnings: Vec::new(),
            body: JsonObject::new(),
        }
    }

    pub fn token(&self) -> Option<String> {
        text(&self.body, "operation").map(str::to_owned)
    }

    pub fn says_unusable(&self) -> bool {
        self.body.get("instance_usable") == Some(&Value::Bool(false))
    }

    pub fn says_unrepeatable(&self) -> bool {
        self.body.get("update_repeatable") == Some(&Value::Bool(false))
    }

    pub fn says_would_destroy(&self) -> bool {
        self.body.get(WOULD_DESTROY) == Some(&Value::Bool(true))
    }

    pub fn says_busy(&self) -> bool {
        text(&self.body, "error") == Some("ConcurrencyError")
    }

    pub fn says_version_conflict(&self) -> bool {
        text(&self.body, "error") == Some("MaintenanceInfoConflict")
    }

    /// The class that a fetched instance is shown to be of.
    pub fn service_id(&self) -> Option<&str> {
        text(&self.body, "service_id")
    }

    /// What a fetched instance is shown to have.
    pub fn shown(&self) -> Observed {
        Observed {
            plan_id: text(&self.body, "plan_id").map(str::to_owned),
            parameters: self.object("parameters"),
        }
    }

    pub fn maintenance_version(&self) -> Option<&str> {
        let version = self
            .body
            .get("maintenance_info")?
            .get("version")?
            .as_str()?;
        (version.len() <= LONGEST_VERSION && semver::Version::parse(version).is_ok())
            .then_some(version)
    }

    pub fn credentials(&self) -> JsonObject {
        self.object("credentials")
    }

    /// Whether it holds a binding's result. Logging, route and volume services give no credentials.
    pub fn has_binding(&self) -> bool {
        let others = ["syslog_drain_url", "route_service_url", "volume_mounts"];
        !self.credentials().is_empty()
            || others
                .iter()
                .any(|field| self.body.get(*field).is_some_and(|value| !value.is_null()))
    }

    /// A binding's `expires_at` or `renew_before`.
    pub fn binding_time(&self, name: &str) -> Option<Timestamp> {
        self.body.get("metadata")?.get(name)?.as_str()?.parse().ok()
    }

    fn object(&self, field: &str) -> JsonObject {
        self.body
            .get(field)
            .and_then(Value::as_object)
            .cloned()
            .unwrap_or_default()
    }
}

fn text<'a>(body: &'a JsonObject, field: &str) -> Option<&'a str> {
    body.get(field)?.as_str().filter(|text| !text.is_empty())
}

/// For the refusals that are about the Broker, and not about what was asked of it.
fn cure_for(status: u16) -> &'static str {
    match status {
        401 => "; an admin must check the Secret that the Broker's spec.auth names",
        412 => "; an admin must set the Broker's spec.osbVersion to a version that it takes",
        _ => "",
    }
}

/// The words of an error, or its raw body if it is not in OSB's form.
fn complaint(answer: &Answer, body: &JsonObject, redactor: &Redactor) -> String {
    let mut said: Vec<_> = ["error", "description"]
        .into_iter()
        .filter_map(|field| text(body, field))
        .map(str::to_owned)
        .collect();
    match &answer.body {
        // Written afresh, so that escapes of the broker's choosing cannot hide a secret from the redactor.
        _ if said.is_empty() && !body.is_empty() => {
            said.push(Value::Object(body.clone()).to_string())
        }
        Ok(raw) if answer.object().is_none() => {
            said.push(String::from_utf8_lossy(raw).trim().to_owned())
        }
        Err(why) => said.push(why.clone()),
        Ok(_) => {}
    }
    match redactor.clean(&said.join(": ")).as_str() {
        "" => format!("the broker answered {}", answer.status),
        said => format!("the broker answered {}: {said}", answer.status),
    }
}
