//! A scripted Open Service Broker on a real socket. Left alone it behaves well and keeps a ledger
//! of what it holds; a [`Script`] makes one kind of call go wrong; every call is logged.

mod call;
mod dialect;
mod ledger;
mod script;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    io,
    sync::{Arc, LazyLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpSocket},
    runtime::Runtime,
    task::{JoinHandle, JoinSet},
};

pub use call::{Call, Kind};
pub use dialect::{CREATE_ONLY, Dialect};
use ledger::{Ledger, Outcome};
pub use ledger::{Mode, default_catalog};
use script::{Answer, Effect};
pub use script::{Gate, Script};

use super::{ports::ReservedPort, wait::eventually};

/// Brokers answer from threads of their own, so a test may block on a command that calls one.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// How many of the last calls a failed test shows.
const CALLS_SHOWN: usize = 40;

pub struct Broker {
    reserved: ReservedPort,
    state: Arc<Mutex<State>>,
    listening: JoinHandle<()>,
}

struct State {
    ledger: Ledger,
    dialect: Dialect,
    calls: Vec<Call>,
    once: HashMap<Kind, VecDeque<Script>>,
    always: HashMap<Kind, Script>,
    authorization: Option<String>,
}

impl Broker {
    pub const USERNAME: &str = "platform";
    pub const PASSWORD: &str = "broker-password";

    /// Synchronous, with [`default_catalog`], taking any credentials.
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State {
            ledger: Ledger::new(),
            dialect: Dialect::from_environment(),
            calls: Vec::new(),
            once: HashMap::new(),
            always: HashMap::new(),
            authorization: None,
        }));
        let reserved = ReservedPort::any();
        let listening = listen(reserved.port, &state).unwrap();
        Self {
            reserved,
            state,
            listening,
        }
    }

    pub fn with_catalog(catalog: Value) -> Self {
        let broker = Self::start();
        broker.set_catalog(catalog);
        broker
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.reserved.port)
    }

    /// Closes every connection and refuses new ones, keeping the ledger.
    pub async fn go_down(&mut self) {
        self.listening.abort();
        (&mut self.listening)
            .await
            .expect_err("the listener ends only when aborted");
    }

    pub async fn come_back(&mut self) {
        let again = async || listen(self.reserved.port, &self.state).ok();
        self.listening = eventually("the broker's port is free", again).await;
    }

    pub fn set_catalog(&self, catalog: Value) {
        self.state.lock().ledger.catalog = catalog;
    }

    pub fn set_mode(&self, mode: Mode) {
        self.state.lock().ledger.mode = mode;
    }

    pub fn set_dialect(&self, dialect: Dialect) {
        self.state.lock().dialect = dialect;
    }

    /// What later binds give, such as `{"credentials": …, "metadata": …}`.
    pub fn set_bind_result(&self, result: Value) {
        self.state.lock().ledger.bind_result = Some(result);
    }

    /// From now on, a call with any other `Authorization` header gets 401.
    pub fn require_authorization(&self, header: &str) {
        self.state.lock().authorization = Some(header.into());
    }

    /// Requires Basic authentication with [`Self::USERNAME`] and this password.
    pub fn require_password(&self, password: &str) {
        let pair = BASE64_STANDARD.encode(format!("{}:{password}", Self::USERNAME));
        self.require_authorization(&format!("Basic {pair}"));
    }

    /// Scripts the next call of that kind. Several queue up, and come before `always`.
    pub fn once(&self, kind: Kind, script: Script) {
        self.state
            .lock()
            .once
            .entry(kind)
            .or_default()
            .push_back(script);
    }

    pub fn always(&self, kind: Kind, script: Script) {
        self.state.lock().always.insert(kind, script);
    }

    /// Back to good behaviour for that kind.
    pub fn behave(&self, kind: Kind) {
        let mut state = self.state.lock();
        state.once.remove(&kind);
        state.always.remove(&kind);
    }

    /// Every call so far, in order of arrival.
    pub fn log(&self) -> Vec<Call> {
        self.state.lock().calls.clone()
    }

    pub fn calls(&self, kind: Kind) -> Vec<Call> {
        self.state
            .lock()
            .calls
            .iter()
            .filter(|call| call.kind == kind)
            .cloned()
            .collect()
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.state
            .lock()
            .calls
            .iter()
            .filter(|call| call.kind == kind)
            .count()
    }

    /// The kinds of the calls that ask for a change, in order.
    pub fn writes(&self) -> Vec<Kind> {
        let state = self.state.lock();
        state
            .calls
            .iter()
            .filter(|call| call.method != "GET")
            .map(|call| call.kind)
            .collect()
    }

    /// Waits until at least `count` calls of that kind have arrived, and gives them all.
    pub async fn received(&self, kind: Kind, count: usize) -> Vec<Call> {
        let what = format!("the broker has had {count} {kind:?} calls");
        eventually(&what, async || {
            (self.count(kind) >= count).then(|| self.calls(kind))
        })
        .await
    }

    /// By id: `{service_id, plan_id, parameters, dashboard_url}`.
    pub fn instances(&self) -> BTreeMap<String, Value> {
        self.state.lock().ledger.instances.clone()
    }

    /// By id: `{instance_id, parameters, credentials}`.
    pub fn bindings(&self) -> BTreeMap<String, Value> {
        self.state.lock().ledger.bindings.clone()
    }

    pub fn instance_ids(&self) -> Vec<String> {
        self.instances().into_keys().collect()
    }

    pub fn binding_ids(&self) -> Vec<String> {
        self.bindings().into_keys().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.instances().is_empty() && self.bindings().is_empty()
    }

    /// Changes an instance behind the platform's back: a merge patch, which makes the instance if
    /// it is absent. Null removes it.
    pub fn tamper_instance(&self, id: &str, patch: Value) {
        tamper(&mut self.state.lock().ledger.instances, id, &patch);
    }

    pub fn tamper_binding(&self, id: &str, patch: Value) {
        tamper(&mut self.state.lock().ledger.bindings, id, &patch);
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.listening.abort();
        if std::thread::panicking() {
            let calls = self.log();
            eprintln!(
                "---- the last of {} calls to {} ----",
                calls.len(),
                self.url()
            );
            for call in &calls[calls.len().saturating_sub(CALLS_SHOWN)..] {
                eprintln!("{call}");
            }
        }
    }
}

impl State {
    /// A script that has its own answer takes effect as written, whatever the dialect would refuse.
    fn act(&mut self, call: &Call, script: &Script) -> Outcome {
        match script.answer {
            Answer::Honest => self.dialect.answer(&mut self.ledger, call),
            _ => self.ledger.answer(call),
        }
    }

    fn script_for(&mut self, call: &Call) -> Script {
        let given = call.headers.get("authorization");
        if self
            .authorization
            .as_ref()
            .is_some_and(|wanted| Some(wanted) != given)
        {
            return Script::error(401, "wrong credentials");
        }
        let once = self.once.get_mut(&call.kind).and_then(VecDeque::pop_front);
        once.or_else(|| self.always.get(&call.kind).cloned())
            .unwrap_or_else(Script::normal)
    }
}

fn tamper(records: &mut BTreeMap<String, Value>, id: &str, patch: &Value) {
    if patch.is_null() {
        records.remove(id);
    } else {
        json_patch::merge(records.entry(id.into()).or_insert_with(|| json!({})), patch);
    }
}

fn listen(port: u16, state: &Arc<Mutex<State>>) -> io::Result<JoinHandle<()>> {
    let _inside = RUNTIME.enter();
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(([127, 0, 0, 1], port).into())?;
    let listener = socket.listen(1024)?;
    Ok(RUNTIME.spawn(accept(listener, state.clone())))
}

async fn accept(listener: TcpListener, state: Arc<Mutex<State>>) {
    // Dropping the set, when this task is aborted, closes the open connections.
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        let state = state.clone();
        let service = service_fn(move |request| {
            // A task of its own: the work goes on when the caller hangs up, as at a real broker.
            let work = tokio::spawn(respond(state.clone(), request));
            async {
                work.await?
                    .ok_or_else(|| io::Error::other("dropped by a script"))
            }
        });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        while connections.try_join_next().is_some() {}
    }
}

async fn respond(
    state: Arc<Mutex<State>>,
    request: Request<Incoming>,
) -> Option<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let call = Call::parse(&head, &body.collect().await.ok()?.to_bytes());
    // Under one lock, so a test that sees the call in the log also sees its effect.
    let (script, mut honest) = {
        let mut state = state.lock();
        state.calls.push(call.clone());
        let script = state.script_for(&call);
        let honest = (script.effect == Effect::OnArrival).then(|| state.act(&call, &script));
        (script, honest)
    };
    if let Some(gate) = &script.gate {
        gate.opened().await;
    }
    if script.effect == Effect::OnRelease {
        honest = Some(state.lock().act(&call, &script));
    }
    let (status, text) = match script.answer {
        Answer::Honest => honest.map(|(status, body)| (status, body.to_string()))?,
        Answer::Fixed(status, text) => (status, text),
        Answer::DropConnection => return None,
    };
    let mut response = Response::builder().status(status);
    if !script
        .headers
        .iter()
        .any(|(name, _)| name.eq_ignore_ascii_case("content-type"))
    {
        response = response.header("content-type", "application/json");
    }
    for (name, value) in script.headers {
        response = response.header(name, value);
    }
    Some(response.body(Full::from(text)).unwrap())
}
