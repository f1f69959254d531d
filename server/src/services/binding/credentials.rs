//! A binding's credentials, as JSON or as lines for a shell or Docker, and waiting for them to change.

use axum::{
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use sutler_api::{CauseReason, Condition, JsonObject, Kind, Secret, ServiceBinding, Status};
use sutler_store::Revision;
use utoipa::openapi::ObjectBuilder;

use super::variables::{self, Dialect};
use crate::{
    core::{
        access::Permission,
        http::{
            call::Call,
            params::{Form, Param, WAIT},
            reply::{self, JSON},
            route::{Named, Route, define, text_schema},
        },
        objects::keys,
        share::work,
    },
    support::error::{Error, Refused, Result},
};

const TEXT: &str = "text/plain; charset=utf-8";
const FORMAT: Param = Param::new(
    "format",
    Form::Choice(&["json", "shell", "docker"]),
    "`shell` gives quoted `KEY='value'` lines, and `docker` unquoted ones for `--env-file`.",
);
const WAIT_FOR_CHANGE: Param = Param {
    description: "Hold the reply for up to this many seconds, until there are credentials that `If-None-Match` does not name.",
    ..WAIT
};

pub fn routes() -> Vec<Route> {
    let route = Route::on_object(
        Method::GET,
        ServiceBinding::INFO,
        "/credentials",
        "getServiceBindingCredentials",
        Permission::ReadCredentials,
        read,
    )
    .described(
        "Read a binding's credentials",
        "Gives the values of its Secret, with an `ETag`. A binding that has none yet answers 409.",
    )
    .revealing_secrets()
    .params(&[FORMAT, WAIT_FOR_CHANGE])
    .header(
        "If-None-Match",
        "The `ETag` of the credentials that the caller has.",
    )
    .gives_as(200, "The credentials.", JSON, credentials_schema)
    .gives_as(200, "The credentials.", "text/plain", text_schema)
    .gives_nothing(304, "They have not changed.")
    .gives::<Status>(409, "The binding has no credentials yet.")
    .gives::<Status>(422, "They cannot be written in that format.");
    vec![route]
}

fn credentials_schema(named: &mut Named) -> Value {
    let values = ObjectBuilder::new()
        .description(Some(
            "What the broker gave, after the binding's transforms.",
        ))
        .examples([json!({"uri": "https://kv.example.com/buckets/7", "token": "9f2c41d7"})]);
    define(named, "Credentials", values)
}

/// A binding and its Secret, at one revision.
struct Reading {
    revision: Revision,
    binding: ServiceBinding,
    /// The values, and their `ETag`.
    credentials: Option<(JsonObject, String)>,
}

async fn read(call: Call) -> Result<Response> {
    let mut reading = Reading::take(&call).await?;
    if call.wait().is_some()
        && !reading.is_news(&call)
        && let Some(news) = call.hold(news_after(&call, &reading)).await?
    {
        reading = news;
    }
    let Some((values, tag)) = &reading.credentials else {
        return Err(reading.why_there_are_none(&call));
    };
    let mut response = match call.params.text(&FORMAT) {
        _ if is_known(&call.headers, tag) => StatusCode::NOT_MODIFIED.into_response(),
        Some("shell") => reply::typed(
            StatusCode::OK,
            TEXT,
            variables::lines(values, Dialect::Shell)?,
        ),
        Some("docker") => reply::typed(
            StatusCode::OK,
            TEXT,
            variables::lines(values, Dialect::Docker)?,
        ),
        _ => reply::json(StatusCode::OK, values)?,
    };
    let headers = response.headers_mut();
    headers.insert(
        header::ETAG,
        HeaderValue::from_str(tag).map_err(Error::internal)?,
    );
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    let conditions = &reading.binding.status.conditions;
    let unready =
        (conditions.get(Condition::READY)).filter(|_| !conditions.is_true(Condition::READY));
    let warnings = Vec::from_iter(unready.map(|ready| ready.message.clone()));
    Ok(reply::with_warnings(response, &warnings))
}

impl Reading {
    async fn take(call: &Call) -> Result<Self> {
        let view = call.app.registry.view().await?;
        let binding = view
            .require::<ServiceBinding>(&call.key)
            .await?
            .object
            .clone();
        let secret = view
            .get::<Secret>(&call.key.sibling(&binding.spec.secret_name))
            .await?;
        let credentials = secret.map(|secret| {
            // Keyed, since a plain digest would let a weak password be guessed from it.
            let digest = view
                .codec()
                .keys()
                .sealing()
                .digest(json!(secret.object.values).to_string().as_bytes());
            (secret.object.values.clone(), format!("\"{digest}\""))
        });
        Ok(Self {
            revision: view.raw().snapshot().revision(),
            binding,
            credentials,
        })
    }

    fn stall(&self) -> Option<&Condition> {
        let stalled = self.binding.status.conditions.holding(Condition::STALLED);
        stalled.filter(|stalled| stalled.observed_generation == self.binding.metadata.generation)
    }

    /// Whether a waiting caller should hear of it.
    fn is_news(&self, call: &Call) -> bool {
        match &self.credentials {
            Some((_, tag)) => !is_known(&call.headers, tag),
            None => self.stall().is_some(),
        }
    }

    fn why_there_are_none(&self, call: &Call) -> Error {
        let how = if call.wait().is_some() && self.stall().is_some() {
            Refused::Stalled
        } else {
            Refused::Conflict
        };
        let ready = self.binding.status.conditions.get(Condition::READY);
        let why = ready.map_or("add ?wait=60 to wait for them", |ready| &ready.message);
        Error::because(
            how,
            "",
            CauseReason::NotReady,
            format!("binding {} has no credentials yet: {why}", call.key),
        )
    }
}

fn is_known(headers: &HeaderMap, tag: &str) -> bool {
    let lists = headers
        .get_all(header::IF_NONE_MATCH)
        .iter()
        .filter_map(|list| list.to_str().ok());
    (lists.flat_map(|list| list.split(',')))
        .map(|known| known.trim().trim_start_matches("W/").trim_matches('"'))
        .any(|known| known == "*" || known == tag.trim_matches('"'))
}

async fn news_after(call: &Call, first: &Reading) -> Result<Reading> {
    let store = call.app.registry.store();
    let binding = keys::object(ServiceBinding::INFO, &call.key);
    let secret = keys::object(
        Secret::INFO,
        &call.key.sibling(&first.binding.spec.secret_name),
    );
    let mut revision = first.revision;
    loop {
        work::pause();
        // A watch that fails is mended by looking afresh.
        if let (Ok(mut binding), Ok(mut secret)) = (
            store.watch(&binding, revision).await,
            store.watch(&secret, revision).await,
        ) {
            tokio::select! {
                _ = binding.next() => {}
                _ = secret.next() => {}
            }
        }
        work::proceed().await;
        let reading = Reading::take(call).await?;
        if reading.binding.metadata.uid != first.binding.metadata.uid {
            return Err(Error::not_found(ServiceBinding::INFO, &call.key));
        }
        if reading.is_news(call) {
            return Ok(reading);
        }
        revision = reading.revision;
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::*;
    use crate::properties::seeded;

    const MATCHING: &[&str] = &["\"ab\"", "W/\"ab\"", "ab", "*"];
    const OTHERS: &[&str] = &[
        "\"a\"", "\"abb\"", "W/\"AB\"", "\"a*\"", "\"a b\"", "W/", "\"", "", "\"é\"",
    ];

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn a_tag_is_known_when_any_readable_list_names_it_whole(
            lists in prop::collection::vec(
                prop::collection::vec(prop_oneof![1 => select(MATCHING), 4 => select(OTHERS)], 0..4),
                0..3,
            ),
            comma in "[ \t]?,[ \t]?",
        ) {
            let (mut headers, mut expected) = (HeaderMap::new(), false);
            for tags in &lists {
                let list = tags.join(comma.as_str());
                headers.append(header::IF_NONE_MATCH, HeaderValue::from_bytes(list.as_bytes()).unwrap());
                expected |= list.is_ascii() && tags.iter().any(|tag| MATCHING.contains(tag));
            }
            prop_assert_eq!(is_known(&headers, "\"ab\""), expected);
        }
    }
}
