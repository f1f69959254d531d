//! One request as the broker received it.

use std::{collections::BTreeMap, fmt, time::Instant};

use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Catalog,
    Provision,
    Update,
    Deprovision,
    FetchInstance,
    PollInstance,
    Bind,
    Unbind,
    FetchBinding,
    PollBinding,
    /// Any other path, so that the broker can also stand in for a plain HTTP service.
    Other,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub kind: Kind,
    pub method: String,
    /// As sent, still percent-encoded.
    pub path: String,
    pub raw_query: String,
    pub query: BTreeMap<String, String>,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub text: String,
    /// Null when the text is not JSON.
    pub body: Value,
    /// Empty where the path has none.
    pub instance_id: String,
    pub binding_id: String,
    pub at: Instant,
}

impl Call {
    pub(super) fn parse(head: &Parts, body: &[u8]) -> Self {
        let (method, path) = (head.method.as_str(), head.uri.path());
        let route = path.split_once("/v2/").map_or("", |(_prefix, route)| route);
        let (kind, instance_id, binding_id) = classify(method, route);
        let decoded = |id| percent_decode_str(id).decode_utf8_lossy().into_owned();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let raw_query = head.uri.query().unwrap_or_default();
        let headers = head.headers.iter();
        Self {
            kind,
            method: method.into(),
            path: path.into(),
            raw_query: raw_query.into(),
            query: url::form_urlencoded::parse(raw_query.as_bytes())
                .into_owned()
                .collect(),
            headers: headers
                .map(|(name, it)| (name.to_string(), text(it.as_bytes())))
                .collect(),
            text: text(body),
            body: serde_json::from_slice(body).unwrap_or_default(),
            instance_id: decoded(instance_id),
            binding_id: decoded(binding_id),
            at: Instant::now(),
        }
    }

    /// The id of what the call is about: the binding's if it names one, else the instance's.
    pub fn id(&self) -> &str {
        if self.binding_id.is_empty() {
            &self.instance_id
        } else {
            &self.binding_id
        }
    }
}

fn classify<'a>(method: &str, route: &'a str) -> (Kind, &'a str, &'a str) {
    let segments: Vec<_> = route.split('/').collect();
    let (instance, rest) = match segments.as_slice() {
        ["catalog"] if method == "GET" => return (Kind::Catalog, "", ""),
        ["service_instances", instance, rest @ ..] => (*instance, rest),
        _ => return (Kind::Other, "", ""),
    };
    let (kind, binding) = match (method, rest) {
        ("PUT", []) => (Kind::Provision, ""),
        ("PATCH", []) => (Kind::Update, ""),
        ("DELETE", []) => (Kind::Deprovision, ""),
        ("GET", []) => (Kind::FetchInstance, ""),
        ("GET", ["last_operation"]) => (Kind::PollInstance, ""),
        ("PUT", ["service_bindings", id]) => (Kind::Bind, *id),
        ("DELETE", ["service_bindings", id]) => (Kind::Unbind, *id),
        ("GET", ["service_bindings", id]) => (Kind::FetchBinding, *id),
        ("GET", ["service_bindings", id, "last_operation"]) => (Kind::PollBinding, *id),
        _ => (Kind::Other, ""),
    };
    (kind, instance, binding)
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{:?}: {}?{} {:.400}",
            self.kind, self.path, self.raw_query, self.text
        )
    }
}
