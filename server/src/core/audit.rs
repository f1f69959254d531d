//! The audit log: a line of JSON for every write, refusal and read of secret values.
//!
//! A line is made only of names and codes, never of a body, a query or a message, so it can hold no value.

use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::Arc,
};

use serde::Serialize;
use sutler_api::{Status, Timestamp};

use crate::{core::http::reply::status_of, support::error::Error};

#[derive(Clone)]
pub struct AuditLog(Arc<File>);

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditLine {
    pub time: Timestamp,
    #[serde(rename = "requestID")]
    pub request_id: String,
    /// Empty when the caller showed no token that works.
    pub account: String,
    /// `server` for a write that no request made directly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<&'static str>,
    pub method: String,
    pub operation: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub kind: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Those of `dryRun`, `force`, `cascade` and `skipCleanup` that were on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<&'static str>,
    pub code: u16,
    /// `succeeded`, `refused` or `failed`.
    pub outcome: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

impl AuditLine {
    pub fn set_code(&mut self, code: u16) {
        self.code = code;
        self.outcome = match code {
            ..400 => "succeeded",
            400..500 => "refused",
            _ => "failed",
        };
    }

    /// Notes why it did not succeed, and gives the `Status` that says so.
    pub fn set_error(&mut self, error: &Error) -> Status {
        let status = status_of(error);
        let cause = status.details.causes.first();
        self.reason
            .clone_from(cause.map_or(&status.reason, |cause| &cause.reason));
        self.set_code(status.code);
        status
    }
}

impl AuditLog {
    pub fn open(path: &Path) -> io::Result<Self> {
        OpenOptions::new()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(path)
            .map(Arc::new)
            .map(Self)
    }

    /// Returns once the lines are with the operating system, so a reply never comes before its line.
    pub async fn append(&self, lines: Vec<AuditLine>) {
        let file = self.0.clone();
        let written = tokio::task::spawn_blocking(move || {
            let mut text = Vec::new();
            for line in lines {
                serde_json::to_writer(&mut text, &line)?;
                text.push(b'\n');
            }

            (&*file).write_all(&text)
        });
        if let Err(error) = written
            .await
            .unwrap_or_else(|error| Err(io::Error::other(error)))
        {
            tracing::error!(%error, "cannot write to the audit log");
        }
    }
}
