//! Calls to the broker under check, and the findings about them.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use reqwest::{
    Method,
    header::{AUTHORIZATION, HeaderValue},
};
use serde_json::{Value, json};
use sutler_api::{Broker, BrokerSpec, Faults, JsonObject, Kind, Timestamp};

use super::{
    memory_host::MemoryHost,
    operations::Resource,
    rules::{self, Rule},
};
use crate::{
    cli::{CheckRequest, Finding, Verdict},
    drivers::{self, Config, DriverBroker, Host},
    osb::{
        Call, HttpTransport, Outcome, Redactor, Request, Transport, headers_of, secrets_among,
        sign_in,
    },
    support::ids::new_uuid,
};

const LARGEST_REPLY: usize = 32 << 20;
const MOST_FAULTS_NAMED: usize = 10;

pub struct Session<'a> {
    transport: Box<dyn Transport>,
    spec: BrokerSpec,
    host: Arc<MemoryHost>,
    /// What a driver has called each instance at its server, by path.
    names: RefCell<BTreeMap<String, String>>,
    /// The values that `Authorization` is made of, if it is sent.
    pub login: Option<JsonObject>,
    call_timeout: Duration,
    redactor: RefCell<Redactor>,
    /// For the rules that many calls bear on: the faults so far.
    tally: RefCell<BTreeMap<&'static Rule, Vec<String>>>,
    report: &'a dyn Fn(Finding),
}

/// What came of a call.
pub struct Heard {
    /// `None` if no answer came.
    pub status: Option<u16>,
    /// Null unless it is a JSON object.
    pub body: Value,
    /// What happened, to follow a rule that it breaks.
    pub words: String,
    pub retry_after: Option<Duration>,
    pub was_sent: bool,
}

impl Heard {
    pub fn is(&self, status: u16) -> bool {
        self.status == Some(status)
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.status, Some(400..500))
    }

    pub fn expect(&self, status: u16) -> Result<(), String> {
        self.is(status)
            .then_some(())
            .ok_or_else(|| self.words.clone())
    }

    /// Expects `status`, and a JSON object whose `fields` are absent, null or as they must be.
    pub fn expect_object(&self, status: u16, fields: &[Field]) -> Result<(), String> {
        self.expect(status)?;
        if !self.body.is_object() {
            return Err(format!(
                "it answered {status}, but the body is not a JSON object"
            ));
        }
        match mistyped(&self.body, fields).next() {
            Some(fault) => Err(format!("it answered {status}, but {fault}")),
            None => Ok(()),
        }
    }
}

/// A field's name, what it must be in words, and the test of that.
pub type Field = (&'static str, &'static str, fn(&Value) -> bool);

pub fn mistyped<'a>(object: &'a Value, fields: &'a [Field]) -> impl Iterator<Item = String> + 'a {
    (fields.iter())
        .filter(|(name, _, fits)| !object[name].is_null() && !fits(&object[name]))
        .map(|(name, form, _)| format!("`{name}` is not {form}"))
}

pub fn is_text(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.is_empty())
}

impl<'a> Session<'a> {
    pub fn open(request: &CheckRequest, report: &'a dyn Fn(Finding)) -> Result<Self> {
        let (spec, call_timeout) = (
            valid_spec(&request.spec)?,
            request.flags.broker_timeout.get(),
        );
        let secret = request.secret.clone().unwrap_or_default();
        let mut redactor = Redactor::default();
        secrets_among(&secret).for_each(|value| redactor.add(value));
        let login = (request.secret.clone()).filter(|_| spec.driver_scheme().is_none());
        if let Some(values) = &login {
            sign_in(values, &mut redactor).map_err(|why| anyhow!("the login {why}"))?;
        }
        let host = Arc::new(MemoryHost::default());
        let transport: Box<dyn Transport> = match spec.driver_scheme() {
            None => Box::new(HttpTransport::default()),
            Some(_) => Box::new(DriverBroker::open(&Config {
                name: "check",
                host: &(host.clone() as Arc<dyn Host>),
                spec: &spec,
                secret: &secret,
                server_id: new_uuid(),
                timeout: call_timeout,
            })?),
        };
        Ok(Self {
            transport,
            spec,
            host,
            names: RefCell::default(),
            login,
            call_timeout,
            redactor: redactor.into(),
            tally: RefCell::default(),
            report,
        })
    }

    /// `path` is from `/v2` on.
    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Heard {
        self.call_as(self.login.as_ref(), method, path, body).await
    }

    pub async fn call_as(
        &self,
        login: Option<&JsonObject>,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Heard {
        let call = Call {
            purpose: "check",
            method,
            path: path.to_owned(),
            body: body.cloned(),
            author: None,
        };
        let mut headers = headers_of(&self.spec.osb_version, &call, &new_uuid().to_string());
        let authorization: Option<HeaderValue> =
            login.and_then(|values| sign_in(values, &mut Redactor::default()).ok());
        headers.extend(authorization.map(|value| (AUTHORIZATION, value)));
        let base = match self.spec.driver_scheme() {
            None => self.spec.url.trim_end_matches('/'),
            Some(_) => "",
        };
        let request = Request {
            method: call.method.clone(),
            url: format!("{base}{path}"),
            headers,
            body: body.map(|body| body.to_string().into()),
            timeout: self.call_timeout,
            reply_limit: LARGEST_REPLY,
            ca_bundle: self.spec.ca_bundle.clone(),
        };
        let heard = hear(self.transport.send(request).await);
        self.judge_any_reply(&call, &heard);
        if let Some(name) = heard.body["metadata"]["attributes"]["name"].as_str() {
            let path = path.split('?').next().unwrap_or(path);
            self.names
                .borrow_mut()
                .insert(path.to_owned(), name.to_owned());
        }
        heard
    }

    /// How to remove what the check has left. A driver ends with the check, so it can be sent nothing.
    pub fn hand_over(&self, left: &Resource) -> String {
        if self.spec.driver_scheme().is_none() {
            return format!("send DELETE {}?{}", left.path, left.ids);
        }
        let (instance, what) = match left.path.split_once("/service_bindings/") {
            Some((instance, _)) => (instance, "the binding of the instance"),
            None => (left.path.as_str(), "the instance"),
        };
        let mut words = match self.names.borrow().get(instance) {
            Some(name) => format!("remove {what} {name} by hand"),
            None => format!(
                "remove {what} by hand, if it exists (its name has \"sutler\" and \"check\" in it)"
            ),
        };
        let record = left
            .path
            .rsplit('/')
            .next()
            .and_then(|id| self.host.record_of(id));
        match record
            .and_then(|it| drivers::module_state_in(&it))
            .map(|it| keep_state(&it))
        {
            Some(Ok(file)) => words += &format!(", with the OpenTofu state in {}", file.display()),
            Some(Err(error)) => words += &format!(" (its state could not be saved: {error})"),
            None => {}
        }
        words
    }

    fn judge_any_reply(&self, call: &Call, heard: &Heard) {
        const ERROR_FIELDS: &[Field] = &[
            ("error", "a non-empty string", is_text),
            ("description", "a non-empty string", is_text),
        ];
        if let Some(credentials) = heard.body["credentials"].as_object() {
            secrets_among(credentials).for_each(|value| self.redactor.borrow_mut().add(value));
        }
        let about = |fault| format!("{} {}: {fault}", call.method, call.path);
        if heard.status >= Some(400) {
            let fault = mistyped(&heard.body, ERROR_FIELDS).next();
            self.count(&rules::ERRORS, fault.map(about));
        }
        if heard.was_sent && call.method != Method::GET {
            let fault = heard.status.is_none().then(|| heard.words.clone());
            self.count(&rules::CALLS_LAND, fault.map(about));
        }
    }

    /// Reports, and tells whether it passed.
    pub fn judge(&self, rule: &Rule, outcome: Result<(), String>) -> bool {
        match &outcome {
            Ok(()) => self.tell(rule, Verdict::Passed, ""),
            Err(fault) => self.tell(rule, Verdict::Failed, fault),
        }
        outcome.is_ok()
    }

    pub fn judge_all(&self, rule: &Rule, faults: &[String]) {
        let mut named = faults[..faults.len().min(MOST_FAULTS_NAMED)].join("; ");
        if faults.len() > MOST_FAULTS_NAMED {
            named += &format!("; and {} more", faults.len() - MOST_FAULTS_NAMED);
        }
        self.judge(rule, faults.is_empty().then_some(()).ok_or(named));
    }

    pub fn skip(&self, rule: &Rule, why: &str) {
        self.tell(rule, Verdict::Skipped, why);
    }

    /// Notes that a rule was put to the test once more, for [`Self::report_tally`].
    pub fn count(&self, rule: &'static Rule, fault: Option<String>) {
        let mut tally = self.tally.borrow_mut();
        let faults = tally.entry(rule).or_default();
        let fault = fault.filter(|fault| !faults.contains(fault));
        faults.extend(fault);
    }

    pub fn report_tally(&self) {
        for (rule, faults) in self.tally.take() {
            self.judge_all(rule, &faults);
        }
    }

    fn tell(&self, rule: &Rule, result: Verdict, detail: &str) {
        (self.report)(Finding {
            result,
            section: rule.section,
            rule: rule.text,
            detail: self.redactor.borrow().clean(detail),
        });
    }
}

/// In a file that only this user can read, and that outlasts the check.
fn keep_state(state: &str) -> io::Result<PathBuf> {
    let mut file = tempfile::Builder::new()
        .prefix("sutler-check-")
        .suffix(".tfstate")
        .tempfile()?;
    file.write_all(state.as_bytes())?;
    Ok(file.keep()?.1)
}

fn hear(outcome: Outcome) -> Heard {
    let silence = |words, was_sent| Heard {
        status: None,
        body: Value::Null,
        words,
        retry_after: None,
        was_sent,
    };
    let answer = match outcome {
        Outcome::NotReached(why) => return silence(format!("it was not reached: {why}"), false),
        Outcome::NoAnswer(why) => return silence(format!("it did not answer: {why}"), true),
        Outcome::Answer(answer) => answer,
    };
    let body = answer.object().map_or(Value::Null, Value::Object);
    let mut words = format!("it answered {}", answer.status);
    for said in ["error", "description"]
        .iter()
        .filter_map(|it| body[it].as_str())
    {
        words += &format!(": {said}");
    }
    Heard {
        status: Some(answer.status),
        retry_after: answer.retry_after(Timestamp::now()),
        was_sent: true,
        body,
        words,
    }
}

/// The spec, if a server would admit it.
fn valid_spec(spec: &Value) -> Result<BrokerSpec> {
    let (mut object, mut faults) = (json!({"spec": spec}), Faults::default());
    Broker::shape().conform(&mut object, "", &mut faults);
    let broker = Broker::from_value(object).unwrap_or_default();
    if faults.is_empty() {
        broker.check(&mut faults);
    }
    if faults.is_empty() {
        drivers::validate(&broker.spec, &mut faults);
    }
    let causes = faults.into_causes().into_iter();
    let causes = Vec::from_iter(causes.map(|it| format!("{}: {}", it.field, it.message)));
    ensure!(
        causes.is_empty(),
        "these flags make no valid Broker: {}",
        causes.join("; ")
    );
    Ok(broker.spec)
}
