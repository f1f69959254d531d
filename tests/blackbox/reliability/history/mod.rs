//! Writers, readers and watchers that record all they see while the server is killed again and again.

mod check;

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use futures_util::future::join_all;

use self::check::{Fate, History, ObjectState, Observation, Session};
use super::*;

const NAMES: [&str; 3] = ["a", "b", "c"];
const WRITES_BETWEEN_KILLS: usize = 30;
/// Keeps clients from spinning while the server is down.
const PAUSE: Duration = Duration::from_millis(10);

struct Clients {
    api: Api,
    history: RefCell<History>,
    ticks: Cell<u64>,
    /// The version up to which each watcher has been told.
    watched: [Cell<u64>; 2],
}

fn version_of(object: &Value) -> u64 {
    let version = object["metadata"]["resourceVersion"].as_str();
    version.unwrap().parse().unwrap()
}

fn state_of(object: &Value) -> ObjectState {
    ObjectState {
        name: object["metadata"]["name"].as_str().unwrap().to_owned(),
        version: version_of(object),
        list: serde_json::from_value(object["values"]["list"].clone()).unwrap(),
    }
}

impl Clients {
    fn tick(&self) -> u64 {
        self.ticks.replace(self.ticks.get() + 1)
    }

    fn count(&self, fate: Fate) -> usize {
        let history = self.history.borrow();
        history.writes.values().filter(|it| **it == fate).count()
    }

    fn observe(&self, asked: u64, state: ObjectState) {
        self.history.borrow_mut().observations.push(Observation {
            asked,
            answered: self.tick(),
            state,
        });
    }

    /// `None` if no answer came.
    async fn send(&self, request: Request) -> Option<Reply> {
        let asked = self.tick();
        let Ok(reply) = request.try_send().await else {
            tokio::time::sleep(PAUSE).await;
            return None;
        };
        if reply.status != 409 {
            self.observe(asked, state_of(&reply.expect(200)));
        }
        Some(reply)
    }

    async fn write(&self, number: u64, request: Request) -> Fate {
        self.history
            .borrow_mut()
            .writes
            .insert(number, Fate::Unknown);
        let fate = match self.send(request).await {
            Some(reply) if reply.status == 200 => Fate::Acknowledged,
            Some(_) => Fate::Refused,
            None => Fate::Unknown,
        };
        self.history.borrow_mut().writes.insert(number, fate);
        fate
    }

    async fn append_by_patch(&self, path: &str) {
        let number = self.tick();
        let patch = json!([{"op": "add", "path": "/values/list/-", "value": number}]);
        let fate = self.write(number, self.api.json_patch(path, patch)).await;
        assert_ne!(fate, Fate::Refused, "a patch never conflicts");
    }

    async fn append_if_unchanged(&self, path: &str) {
        if let Some(Reply { mut body, .. }) = self.send(self.api.get(path)).await {
            let number = self.tick();
            let list = body["values"]["list"].as_array_mut().unwrap();
            list.push(number.into());
            self.write(number, self.api.put(path, body)).await;
        }
    }

    async fn work(&self, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        loop {
            let path = path::secret(random.choice(NAMES).unwrap());
            match random.u8(..3) {
                0 => self.append_by_patch(&path).await,
                1 => self.append_if_unchanged(&path).await,
                _ => drop(self.send(self.api.get(&path)).await),
            }
        }
    }

    /// Lists, then watches. It hangs up after `patience` events and resumes, until told to list again.
    async fn watch(&self, patience: usize, watched: &Cell<u64>) {
        let secrets = path::collection("secrets");
        loop {
            tokio::time::sleep(PAUSE).await;
            let asked = self.tick();
            let Ok(list) = self.api.get(&secrets).try_send().await else {
                continue;
            };
            let listed: Vec<_> = list.items().iter().map(state_of).collect();
            assert_eq!(listed.len(), NAMES.len());
            listed.iter().for_each(|it| self.observe(asked, it.clone()));
            let mut last = version_of(&list.expect(200));
            let session = self.history.borrow().sessions.len();
            self.history.borrow_mut().sessions.push(Session {
                from: last,
                listed,
                events: Vec::new(),
            });
            loop {
                let resumed = format!("{secrets}?resourceVersion={last}");
                let mut watch = match self.api.try_watch(&resumed).await {
                    Some(Ok(watch)) => watch,
                    Some(Err(410)) => break,
                    Some(Err(status)) => panic!("a watch was answered {status}"),
                    None => {
                        tokio::time::sleep(PAUSE).await;
                        continue;
                    }
                };
                for _ in 0..patience {
                    let Some(event) = watch.next_or_end().await else {
                        break;
                    };
                    assert_eq!(event["type"], "MODIFIED", "{event}");
                    let state = state_of(&event["object"]);
                    last = state.version;
                    watched.set(last);
                    self.history.borrow_mut().sessions[session]
                        .events
                        .push(state);
                }
            }
        }
    }

    /// Waits for more writes, and for each watcher to have seen the newest, so that none can stall unnoticed.
    async fn make_progress(&self) {
        let goal = self.count(Fate::Acknowledged) + WRITES_BETWEEN_KILLS;
        let written = async || (self.count(Fate::Acknowledged) >= goal).then_some(());
        eventually("more writes are acknowledged", written).await;
        let newest = (self.history.borrow().observations.last()).map(|it| it.state.version);
        let has_caught_up = |watched: &Cell<u64>| Some(watched.get()) >= newest;
        let caught_up = async || self.watched.iter().all(has_caught_up).then_some(());
        eventually("each watcher has caught up", caught_up).await;
    }
}

#[tokio::test]
async fn clients_see_one_history_however_often_the_server_is_killed() {
    let kills = short_or_full(6, 60);
    let mut server = Server::start().await;
    for name in NAMES {
        let empty = json!({"values": {"list": []}});
        server.put(&path::secret(name), empty).await.expect(201);
    }
    let clients = Clients {
        api: Api::clone(&server),
        history: RefCell::default(),
        ticks: Cell::new(0),
        watched: Default::default(),
    };
    let killer = async {
        for _ in 1..kills {
            clients.make_progress().await;
            server.restart().await;
        }
        clients.make_progress().await;
    };
    let watchers = ([7, usize::MAX].into_iter().zip(&clients.watched))
        .map(|(patience, watched)| clients.watch(patience, watched));
    tokio::select! {
        () = killer => {}
        _ = join_all((0..6).map(|seed| clients.work(seed))) => unreachable!("workers never stop"),
        _ = join_all(watchers) => unreachable!("nor do watchers"),
    }
    server.restart().await;

    let [acknowledged, refused, unknown] =
        [Fate::Acknowledged, Fate::Refused, Fate::Unknown].map(|fate| clients.count(fate));
    let mut history = clients.history.into_inner();
    for object in server.get(&path::collection("secrets")).await.items() {
        let ObjectState { name, list, .. } = state_of(&object);
        history.end.insert(name, list);
    }
    assert_eq!(history.check(), Ok(()));
    let events: usize = history.sessions.iter().map(|it| it.events.len()).sum();
    println!(
        "{kills} kills; writes: {acknowledged} acknowledged, {refused} refused, {unknown} unanswered; {} replies, {events} events",
        history.observations.len()
    );
}
