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
use sutler_api::Timestamp;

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

    /// Returns once the line is with the operating system, so a reply never comes before its line.
    pub(super) async fn append(&self, line: AuditLine) {
        let file = self.0.clone();
        let written = tokio::task::spawn_blocking(move || {
            let mut text = serde_json::to_vec(&line)?;
            text.push(b'\n');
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
