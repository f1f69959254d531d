//! One request that changes something, followed to its end.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    rules::{self, Lifecycle},
    session::{Field, Heard, Session},
};
use crate::osb::encode;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const MOST_USELESS_POLLS: u32 = 5;
const ACCEPTED_FIELDS: &[Field] = &[
    ("operation", "a string of at most 10,000 characters", |it| {
        it.as_str().is_some_and(|it| it.chars().count() <= 10_000)
    }),
];

/// An instance or a binding.
#[derive(Clone)]
pub struct Resource {
    pub path: String,
    /// `service_id` and `plan_id`, as a query.
    pub ids: String,
    pub rules: &'static Lifecycle,
}

pub struct Ended {
    /// The answer to the request itself.
    pub heard: Heard,
    /// After a 202: how the operation ended.
    pub polled: Option<Result<(), String>>,
}

impl Ended {
    /// Expects `status` with these fields at once, or a 202 and then success.
    pub fn expect(&self, status: u16, fields: &[Field]) -> Result<(), String> {
        match &self.polled {
            Some(polled) => (self.heard.expect_object(202, ACCEPTED_FIELDS)).and(polled.clone()),
            None => self.heard.expect_object(status, fields),
        }
    }
}

pub struct Operations<'a> {
    pub session: &'a Session<'a>,
    /// For one operation.
    pub timeout: Duration,
}

impl Operations<'_> {
    /// Sends it as a platform would, and waits out a 202.
    pub async fn send(&self, method: Method, resource: &Resource, body: Option<&Value>) -> Ended {
        let heard = self.request(&method, resource, body, true).await;
        self.follow(&method, resource, heard).await
    }

    /// Like [`Self::send`], and on the way tries the rules of asynchronous requests.
    pub async fn try_out(
        &self,
        method: Method,
        resource: &Resource,
        body: Option<&Value>,
    ) -> Ended {
        let mut heard = self.request(&method, resource, body, false).await;
        let mut fault = heard.is(202).then(|| heard.words.clone());
        if heard.is_refusal() {
            let refusal = heard;
            heard = self.request(&method, resource, body, true).await;
            let is_proper = refusal.is(422) && refusal.body["error"] == "AsyncRequired";
            fault = (heard.is(202) && !is_proper).then_some(refusal.words);
        }
        let fault = fault.map(|fault| format!("to a {method}, {fault}"));
        self.session.count(&rules::ASYNC_ASKED, fault);
        if method == Method::PUT && heard.is(202) {
            self.resend(resource, body, &heard).await;
        }
        self.follow(&method, resource, heard).await
    }

    /// The answer counts only if the operation is seen to be in progress after it.
    async fn resend(&self, resource: &Resource, body: Option<&Value>, first: &Heard) {
        let again = self.request(&Method::PUT, resource, body, true).await;
        if self.poll(resource, first).await.body["state"] != "in progress" {
            return;
        }
        let fault = if again.is(202) {
            (again.body["operation"] != first.body["operation"])
                .then(|| "it answered 202 with another `operation`".to_owned())
        } else {
            // "Blocking Operations" lets a broker refuse any concurrent request in this way.
            let is_blocked = again.is(422) && again.body["error"] == "ConcurrencyError";
            (!is_blocked).then_some(again.words)
        };
        self.session.count(&resource.rules.resent, fault);
    }

    async fn request(
        &self,
        method: &Method,
        resource: &Resource,
        body: Option<&Value>,
        accepts_incomplete: bool,
    ) -> Heard {
        let query = [
            accepts_incomplete.then_some("accepts_incomplete=true"),
            (method == Method::DELETE).then_some(&resource.ids),
        ];
        let query = Vec::from_iter(query.into_iter().flatten()).join("&");
        let path = format!("{}?{query}", resource.path);
        (self
            .session
            .call(method.clone(), path.trim_end_matches('?'), body))
        .await
    }

    async fn follow(&self, method: &Method, resource: &Resource, heard: Heard) -> Ended {
        let polled = match heard.is(202) {
            true => Some(self.poll_to_end(method, resource, &heard).await),
            false => None,
        };
        Ended { heard, polled }
    }

    async fn poll(&self, resource: &Resource, accepted: &Heard) -> Heard {
        let mut path = format!("{}/last_operation?{}", resource.path, resource.ids);
        if let Some(operation) = accepted.body["operation"].as_str() {
            path += &format!("&operation={}", encode(operation));
        }
        self.session.call(Method::GET, &path, None).await
    }

    async fn poll_to_end(
        &self,
        method: &Method,
        resource: &Resource,
        accepted: &Heard,
    ) -> Result<(), String> {
        let (started, mut pause, mut useless) = (Instant::now(), FIRST_PAUSE, 0);
        loop {
            let heard = self.poll(resource, accepted).await;
            let state = state_in(&heard, method);
            (self.session).count(&resource.rules.polled, state.clone().err());
            match state {
                Ok("succeeded") => return Ok(()),
                Ok("failed") => {
                    let why = heard.body["description"]
                        .as_str()
                        .unwrap_or("it gave no reason");
                    return Err(format!("the operation failed: {why}"));
                }
                Ok(_) => useless = 0,
                Err(_) => useless += 1,
            }
            if useless == MOST_USELESS_POLLS {
                return Err("no poll told how the operation stands".to_owned());
            }
            let Some(left) = self.timeout.checked_sub(started.elapsed()) else {
                return Err(format!(
                    "it was still in progress after --timeout, {:?}",
                    self.timeout
                ));
            };
            sleep(pause.max(heard.retry_after.unwrap_or_default()).min(left)).await;
            pause = (pause * 3 / 2).min(LONGEST_PAUSE);
        }
    }
}

fn state_in<'a>(heard: &'a Heard, method: &Method) -> Result<&'a str, String> {
    if heard.is(410) && method == Method::DELETE {
        return Ok("succeeded");
    }
    heard.expect_object(200, &[("description", "a string", Value::is_string)])?;
    let state = &heard.body["state"];
    (state.as_str())
        .filter(|state| ["in progress", "succeeded", "failed"].contains(state))
        .ok_or_else(|| format!("`state` is {state}"))
}
