//! Reads a watch one event at a time.

use serde_json::Value;

use super::{api::Api, wait::PATIENCE};

pub struct Watch {
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl Api {
    /// Watches a collection. The path may carry a query, such as `?resourceVersion=7`.
    pub async fn watch(&self, path: &str) -> Watch {
        let response = self.get(path).query("watch", true).stream().await;
        let status = response.status();
        assert!(
            status == 200,
            "watching {path} answered {status}: {:?}",
            response.text().await
        );
        Watch {
            response,
            unread: Vec::new(),
        }
    }

    /// The same, for a server that may be dead (`None`) or may refuse (the status).
    pub async fn try_watch(&self, path: &str) -> Option<Result<Watch, u16>> {
        let request = self.get(path).query("watch", true);
        let response = request.try_stream().await.ok()?;
        Some(match response.status().as_u16() {
            200 => Ok(Watch {
                response,
                unread: Vec::new(),
            }),
            status => Err(status),
        })
    }
}

impl Watch {
    /// The next `{type, object}`.
    pub async fn next(&mut self) -> Value {
        self.next_or_end().await.expect("the watch stays open")
    }

    /// The next event, or None once the server has ended the watch.
    pub async fn next_or_end(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                return Some(serde_json::from_slice(&line).expect("each line is JSON"));
            }
            let chunk = tokio::time::timeout(PATIENCE, self.response.chunk()).await;
            self.unread
                .extend(chunk.expect("the watch sends an event or ends").ok()??);
        }
    }

    /// All events up to and including the first that `last` accepts.
    pub async fn until(&mut self, last: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut events = Vec::new();
        while !events.last().is_some_and(&last) {
            events.push(self.next().await);
        }
        events
    }
}
