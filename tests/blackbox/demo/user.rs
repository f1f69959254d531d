//! The demo broker as its two kinds of user meet it: a platform, and an application.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::support::*;

pub const PASSWORD: &str = "change-me-first";

/// A running `sutler demo-broker`.
pub struct Platform {
    pub process: Process,
    pub api: Api,
}

impl Platform {
    pub async fn start(directory: &Path) -> Self {
        let mut command = sutler();
        command
            .args(["demo-broker", "--listen", "127.0.0.1:0", "--data-dir"])
            .arg(directory);
        let mut process = Process::spawn(command.env("SUTLER_PASSWORD", PASSWORD));
        let url = process.line_after("The demo broker is listening on ").await;
        Self {
            api: Api::new(&url.expect("the broker starts")),
            process,
        }
    }

    /// A call under `/v2/service_instances`, with a body unless that is null.
    pub fn call(&self, method: &str, path: &str, body: Value) -> Request {
        let login = BASE64_STANDARD.encode(format!("demo:{PASSWORD}"));
        let request = self
            .api
            .request(method, &format!("/v2/service_instances{path}"));
        let request = request.header("authorization", &format!("Basic {login}"));
        if body.is_null() {
            request
        } else {
            request.body("application/json", body.to_string())
        }
    }
}

/// An application that holds a binding's credentials.
pub struct App {
    api: Api,
    pub uri: String,
}

impl App {
    pub fn with(credentials: &Value) -> Self {
        let text = |key: &str| credentials[key].as_str().expect("credentials hold it");
        Self::new(text("uri"), text("token"))
    }

    pub fn new(uri: &str, token: &str) -> Self {
        Self {
            api: Api::new(uri).with_token(token),
            uri: uri.into(),
        }
    }

    /// A call to the bucket's URI followed by `rest`.
    pub fn call(&self, method: &str, rest: &str) -> Request {
        self.api.request(method, &format!("{}{rest}", self.uri))
    }

    pub fn store(&self, key: &str, value: &str) -> Request {
        self.call("PUT", &format!("/{key}"))
            .body("text/plain", value.to_owned())
    }

    pub async fn read(&self, key: &str) -> String {
        let reply = self.call("GET", &format!("/{key}")).await;
        reply.expect(200);
        reply.text
    }
}
