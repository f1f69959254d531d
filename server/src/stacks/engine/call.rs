//! The request that an `http` task makes, and what its reply means. Nothing here sends anything.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::{
    Method,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use serde_json::{Value, json};
use sutler_api::{BlueprintSpec, HttpTask, MAX_OBJECT_BYTES, Timestamp};
use url::{Position, Url};
use uuid::Uuid;

use super::{
    progress::{Progress, TaskPosition},
    render::Renderer,
};
use crate::{
    osb::{Outcome, Redactor, Request},
    stacks::{blueprint::analysis::reads_in, record::Task},
    support::expression::{Piece, Template, as_text, visit_strings},
};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const NAMES: &[&str] = BlueprintSpec::SECRET_VARIABLES;

pub struct Call {
    /// Tells this attempt from the task's others.
    pub attempt: u32,
    task_name: String,
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Option<Value>,
    redactor: Redactor,
}

impl Call {
    /// The task's own request, or a poll of the `Location` that it was given. An error is fatal.
    pub fn render(
        name: &str,
        http: &HttpTask,
        task: &Task,
        position: TaskPosition,
        renderer: &Renderer<'_>,
    ) -> Result<Self, String> {
        let path = format!("tasks.{name}.http");
        let mut call = Self {
            attempt: task.attempts,
            task_name: name.to_owned(),
            method: http
                .method()
                .parse()
                .map_err(|_| format!("{path}.method: is no HTTP method"))?,
            url: render_url(&http.url, renderer).map_err(|why| format!("{path}.url: {why}"))?,
            headers: render_headers(http, &path, renderer)?,
            body: renderer
                .json(
                    http.body.as_ref().unwrap_or(&Value::Null),
                    &format!("{path}.body"),
                    NAMES,
                )?
                .filter(|it| !it.is_null()),
            redactor: Redactor::default(),
        };
        call.redactor.add(&renderer.credentials());
        if reads_in(&json!(http))
            .iter()
            .any(|read| read.variable == "credentials")
        {
            call.hide_what_is_sent();
        }
        let mut field = format!("{path}.url");
        if let Some(location) = &task.poll_url {
            field = format!("the Location that task {name} was given");
            call.turn_to_poll(
                location
                    .parse()
                    .map_err(|_| format!("{field}: is no URL"))?,
            );
        } else if call.body.is_some() {
            (call.headers.entry(CONTENT_TYPE))
                .or_insert(HeaderValue::from_static("application/json"));
        }
        if !renderer.inputs.blueprint().allows(&call.url) {
            let origin = call
                .redactor
                .clean(&call.url[Position::BeforeHost..Position::AfterPort]);
            return Err(format!(
                "{field}: {origin} is not an http host in the Blueprint's allowedHosts"
            ));
        }
        let TaskPosition {
            generation,
            phase,
            step,
            task,
        } = position;
        let identity = format!(
            "{}/{generation}/{phase}/{step}/{task}",
            renderer.inputs.stack().metadata.uid
        );
        let key = Uuid::new_v5(&Uuid::NAMESPACE_OID, identity.as_bytes()).to_string();
        call.headers.extend(
            HeaderValue::try_from(key)
                .ok()
                .map(|key| (IDEMPOTENCY_KEY, key)),
        );
        Ok(call)
    }

    /// An expression can cut or recase a credential, and the other side may quote that back.
    fn hide_what_is_sent(&mut self) {
        let url = &self.url;
        let query = url.query_pairs().map(|(_, value)| value.into_owned());
        let headers = self
            .headers
            .values()
            .map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
        let parts = [
            url.as_str(),
            url.path(),
            url.query().unwrap_or_default(),
            url.password().unwrap_or_default(),
        ];
        for text in parts
            .into_iter()
            .map(str::to_owned)
            .chain(query)
            .chain(headers)
        {
            self.redactor.add_text(&text);
            text.split([' ', '/'])
                .for_each(|word| self.redactor.add_text(word));
        }
        self.redactor
            .add(self.body.as_ref().unwrap_or(&Value::Null));
    }

    fn turn_to_poll(&mut self, location: Url) {
        // The task's headers may hold credentials that are meant for its own host alone.
        if location.origin() != self.url.origin() {
            self.headers.clear();
        }
        self.redactor.add_text(location.query().unwrap_or_default());
        (self.method, self.url, self.body) = (Method::GET, location, None);
    }

    pub fn request(&self, timeout: Duration) -> Request {
        Request {
            method: self.method.clone(),
            url: self.url.to_string(),
            headers: self.headers.clone(),
            body: self.body.as_ref().map(|body| body.to_string().into()),
            timeout,
            reply_limit: MAX_OBJECT_BYTES,
            ca_bundle: None,
        }
    }

    pub fn interpret(&self, outcome: &Outcome, now: Timestamp) -> Progress {
        let name = &self.task_name;
        let answer = match outcome {
            Outcome::Answer(answer) => answer,
            Outcome::NotReached(why) | Outcome::NoAnswer(why) => {
                return Progress::Failed(
                    format!("task {name}: {}", self.redactor.clean(why)),
                    None,
                );
            }
        };
        let failure = || {
            let words = String::from_utf8_lossy(answer.body.as_deref().unwrap_or_default());
            let words = self.redactor.clean(&words);
            format!(
                "task {name} was answered {} {}",
                answer.status,
                words.trim()
            )
            .trim_end()
            .to_owned()
        };
        let retry_after = answer.retry_after(now);
        match answer.status {
            202 => match answer
                .location
                .as_deref()
                .map(|it| self.url.join(it))
                .transpose()
            {
                Ok(location) => Progress::Accepted(location.map(String::from), retry_after),
                Err(_) => Progress::Fatal(format!(
                    "task {name} was answered 202 with a Location that is no URL"
                )),
            },
            200..300 => Progress::Answered,
            300..400 => Progress::Failed(
                format!(
                    "task {name} was answered {}, and redirects are not followed",
                    answer.status
                ),
                retry_after,
            ),
            400..500 if ![408, 429].contains(&answer.status) => Progress::Fatal(failure()),
            _ => Progress::Failed(failure(), retry_after),
        }
    }
}

fn render_headers(
    http: &HttpTask,
    path: &str,
    renderer: &Renderer<'_>,
) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, source) in &http.headers {
        let path = format!("{path}.headers.{name}");
        let Some(value) = renderer.json(&source.as_str().into(), &path, NAMES)? else {
            continue;
        };
        let header = HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(&*as_text(&value)).ok());
        let (name, value) = header.ok_or_else(|| {
            format!("{path}: a header cannot hold line breaks or control characters")
        })?;
        headers
            .try_insert(name, value)
            .map_err(|_| format!("{path}: there are too many headers"))?;
    }
    Ok(headers)
}

/// A parameter can never climb out of the path, and is part of the host or port only where the template leaves room.
fn render_url(source: &str, renderer: &Renderer<'_>) -> Result<Url, String> {
    let template = Template::compile(source, NAMES).map_err(|error| error.to_string())?;
    let (mut text, mut before_parameters) = (String::new(), None);
    for piece in template.pieces() {
        match piece {
            Piece::Text(literal) => text.push_str(literal),
            Piece::Expression(expression) => {
                if expression
                    .reads()
                    .iter()
                    .any(|read| read.variable == "params")
                {
                    before_parameters.get_or_insert_with(|| text.clone());
                }
                let value = expression
                    .evaluate(renderer.url_variables())
                    .map_err(|error| error.to_string())?;
                text.push_str(&as_text(&value));
            }
        }
    }
    let url = Url::parse(&text).map_err(|error| format!("the result is no URL: {error}"))?;
    let Some(before_parameters) = before_parameters else {
        return Ok(url);
    };

    let has_its_origin = |text: &str| Url::parse(text).is_ok_and(|it| it.origin() == url.origin());
    // As in `https://${params.region}.kv.test`. `allowedHosts` bounds the choice.
    let leaves_room = before_parameters.ends_with(['/', ':', '.', '-']);
    let mut is_host_as_meant = leaves_room || has_its_origin(&before_parameters);
    // One expression may join a binding's address and a parameter.
    visit_strings(&renderer.credentials(), "", &mut |_, text| {
        is_host_as_meant |= has_its_origin(text)
    });
    if !is_host_as_meant {
        return Err("a parameter cannot lengthen the host or port that comes before it; put a / between them".to_owned());
    }
    let mut segments = text
        .split(['?', '#'])
        .take(1)
        .flat_map(|path| path.split('/'));
    if segments.any(|it| [".", ".."].contains(&&*percent_decode_str(it).decode_utf8_lossy())) {
        return Err(
            "a path segment cannot be . or ..; give the parameter another value".to_owned(),
        );
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::*;
    use crate::{
        properties::{seeded, soup},
        stacks::engine::inputs::Inputs,
    };

    const WORDS: &[&str] = &[
        ".", "..", "/", "\\", "%2e", "%", "@", ":", "?", "#", "&", "\t", "8", "a", "é", "。",
    ];

    /// Short values too, since only those can be a whole `..` or still a port.
    fn any_value() -> impl Strategy<Value = String> {
        prop_oneof![soup(WORDS), "[.8a]{0,2}"]
    }

    fn render(source: &str, value: &str) -> Result<Url, String> {
        let inputs = Inputs::alone(
            serde_json::from_value(json!({"blueprint": "b", "parameters": {"a": value}})).unwrap(),
            serde_json::from_value(json!({"parameters": [{"name": "a"}]})).unwrap(),
        );
        render_url(source, &Renderer::new(&inputs))
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_value_stays_one_path_segment_or_one_query_value(value in any_value()) {
            let outcome = render("https://kv.test/a/${params.a}/b?q=${params.a}", &value);
            prop_assert_eq!(outcome.is_err(), value == "." || value == "..");
            if let Ok(url) = outcome {
                let decoded = |segment: &str| percent_decode_str(segment).decode_utf8_lossy().into_owned();
                let segments: Vec<String> = url.path_segments().unwrap().map(decoded).collect();
                let query: Vec<(String, String)> = url.query_pairs().into_owned().collect();
                prop_assert_eq!(&url[..Position::BeforePath], "https://kv.test");
                prop_assert_eq!(segments, ["a", value.as_str(), "b"]);
                prop_assert_eq!(query, [("q".to_owned(), value.clone())]);
            }
        }

        #[test]
        fn a_value_never_changes_the_host_or_port_before_it(
            origin in select(vec!["https://kv.test", "https://kv.test:84", "http://10.0.0.1"]),
            value in any_value(),
        ) {
            match render(&[origin, "${params.a}/b"].concat(), &value) {
                Ok(url) => {
                    let expected = format!("{origin}/b");
                    prop_assert_eq!(url.as_str(), expected.as_str());
                }
                Err(_) => prop_assert!(!value.is_empty()),
            }
        }

        #[test]
        fn a_value_in_the_host_stays_below_the_domain_that_follows_it(value in any_value()) {
            match render("https://${params.a}.kv.test/b", &value) {
                Ok(url) => {
                    prop_assert!(url.host_str().unwrap().ends_with(".kv.test"), "{}", url);
                    prop_assert_eq!((url.username(), url.port(), url.path()), ("", None, "/b"));
                }
                Err(_) => prop_assert!(value != "a"),
            }
        }
    }
}
