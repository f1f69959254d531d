//! What a broker sends: catalogs, the schemas in them, and replies.

use std::time::Duration;

use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};
use sutler_api::{Faults, JsonObject, Timestamp};

use super::{inputs::damaged, seeded, soup};
use crate::{
    osb::{
        Answer, BrokerRequest, Meaning, Outcome, Redactor, Reply, RequestKind, RetryAfter,
        SensitiveValues, Target, catalog::Catalog,
    },
    support::schema::Schema,
};

const SECRET: &str = "hunter2-secret";
const STATUSES: &[u16] = &[200, 201, 202, 204, 302, 400, 404, 409, 410, 422, 429, 500];
const RETRY_WORDS: &[&str] = &[
    "9",
    "99999999999",
    "-",
    " ",
    "Fri, 31 Dec 9999 23:59:59 GMT",
];

fn schema() -> Value {
    json!({
        "type": "object", "required": ["size"], "additionalProperties": false,
        "definitions": {"count": {"type": "integer", "minimum": 1, "multipleOf": 2}},
        "properties": {"size": {"$ref": "#/definitions/count"}, "key": {"pattern": "^a+$", "maxLength": 3}},
        "anyOf": [{"properties": {"key": {"enum": ["a"]}}}],
    })
}

fn service(name: &str) -> Value {
    let plan = |name: &str| {
        json!({
            "id": name, "name": name, "description": "A plan", "free": false,
            "maximum_polling_duration": 60, "maintenance_info": {"version": "1.0.0"},
            "metadata": {"costs": [{"amount": {"usd": 1}, "unit": "MONTHLY"}]},
            "schemas": {"service_instance": {"create": {"parameters": {"type": "object"}}}},
        })
    };
    json!({
        "id": name, "name": name, "bindable": true, "tags": ["kv"],
        "dashboard_client": {"id": "client", "secret": SECRET},
        "plans": [plan("small"), plan("large")],
    })
}

fn reply_body() -> Value {
    json!({
        "state": "failed", "error": "Oops", "description": format!("bad password {SECRET}"),
        "operation": "op", "dashboard_url": format!("https://example.com/?key={SECRET}"),
        "plan_id": "small", "parameters": {"size": 1}, "credentials": {"uri": "kv://a"},
        "endpoints": [{"host": SECRET, "ports": ["1"]}], "maintenance_info": {"version": "1.0.0"},
        "metadata": {"expires_at": "2030-01-01T00:00:00Z"},
    })
}

fn any_request() -> impl Strategy<Value = BrokerRequest> {
    let questions = vec![
        RequestKind::Create(JsonObject::new()),
        RequestKind::Update(JsonObject::new()),
        RequestKind::Delete,
        RequestKind::Poll(None),
        RequestKind::Fetch,
    ];
    (select(questions), any::<bool>()).prop_map(|(kind, is_binding)| BrokerRequest {
        kind,
        target: Target {
            binding_id: is_binding.then(String::new),
            ..Target::default()
        },
        author: None,
        sensitive_values: SensitiveValues::of(json!({"password": SECRET}).as_object().unwrap()),
    })
}

/// A damaged body, now and then cut short too.
fn any_answer() -> impl Strategy<Value = Answer> {
    let cut = prop_oneof![4 => Just(0_usize), 1 => 1..9_usize];
    let parts = (
        select(STATUSES),
        damaged(reply_body()),
        cut,
        soup(RETRY_WORDS),
    );
    parts.prop_map(|(status, body, cut, retry_after)| {
        let mut bytes = body.to_string().into_bytes();
        bytes.truncate(bytes.len().saturating_sub(cut));
        Answer {
            status,
            body: Ok(bytes.into()),
            retry_after: RetryAfter::parse(&retry_after),
            location: None,
        }
    })
}

fn read(request: &BrokerRequest, answer: &Answer) -> Reply {
    let outcome = Outcome::Answer(answer.clone());
    Reply::of(
        request,
        &outcome,
        Redactor::default(),
        Timestamp::UNIX_EPOCH,
    )
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_damaged_service_costs_only_itself_and_is_never_dropped_in_silence(bad in damaged(service("bad"))) {
        let body = json!({"services": [bad, service("good")]}).to_string();
        let catalog = Catalog::parse("acme", body.as_bytes()).unwrap();
        let good = catalog.services.last().unwrap();
        prop_assert_eq!((good.class.external_id.as_str(), good.plans.len()), ("good", 2));
        prop_assert!(catalog.services.iter().all(|it| !it.plans.is_empty()));
        prop_assert!(catalog.services.len() == 2 || !catalog.warnings.is_empty());
        let everything = format!("{catalog:?}");
        prop_assert!(!everything.contains(SECRET));
    }

    #[test]
    fn a_catalog_that_is_cut_short_is_refused_whole(kept: prop::sample::Index) {
        let body = json!({"services": [service("a"), service("b")]}).to_string().into_bytes();
        prop_assert!(Catalog::parse("acme", &body[..kept.index(body.len())]).is_err());
    }

    #[test]
    fn a_damaged_schema_is_refused_with_a_reason_or_judges_without_quoting(schema in damaged(schema())) {
        let mut faults = Faults::default();
        match Schema::compile(&schema) {
            Ok(schema) => schema.validate(&json!({"size": 3, "key": SECRET}), "parameters", &mut faults),
            Err(reason) => prop_assert!(!reason.is_empty()),
        }
        let causes = format!("{faults:?}");
        prop_assert!(!causes.contains(SECRET), "{}", causes);
    }

    #[test]
    fn no_body_makes_a_reply_mean_more_than_its_status(request in any_request(), answer in any_answer()) {
        let meaning = read(&request, &answer).meaning;
        let allowed = match meaning {
            Meaning::Done | Meaning::Working | Meaning::Failed | Meaning::Unreadable => 200..203,
            Meaning::Gone => 410..411,
            Meaning::TryLater | Meaning::Refused | Meaning::Conflict | Meaning::Blocked | Meaning::NotFound => 400..500,
            Meaning::Unclear => 200..600,
            Meaning::Unanswered => 502..505,
        };
        prop_assert!(allowed.contains(&answer.status), "{:?}", meaning);
    }

    #[test]
    fn what_status_shows_of_a_reply_is_bounded_and_redacted(request in any_request(), answer in any_answer()) {
        let reply = read(&request, &answer);
        let shown = format!("{} {:?} {:?}", reply.words, reply.dashboard_url, reply.endpoints);
        prop_assert!(!shown.contains(SECRET), "{}", shown);
        prop_assert!(reply.words.len() < 2200);
        prop_assert!(reply.retry_after <= Some(Duration::from_hours(1)));
    }
}
