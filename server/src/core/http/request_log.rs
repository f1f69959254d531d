//! What is known of one request so far. The dispatcher and the handler both add to it.

use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::app::App;
use crate::core::audit::AuditLine;

pub struct RequestLog {
    line: Mutex<AuditLine>,
    is_audited: AtomicBool,
    pub hung_up: CancellationToken,
}

impl RequestLog {
    pub fn new(hung_up: CancellationToken) -> Self {
        Self {
            line: Mutex::default(),
            is_audited: AtomicBool::default(),
            hung_up,
        }
    }

    pub fn line(&self) -> MutexGuard<'_, AuditLine> {
        self.line.lock()
    }

    /// Writes the request's line to the audit log, unless it has been written.
    pub async fn audit(&self, app: &App, code: StatusCode) {
        let Some(log) = app
            .registry
            .audit_log()
            .filter(|_| !self.is_audited.swap(true, Ordering::Relaxed))
        else {
            return;
        };
        let mut line = AuditLine {
            time: app.registry.clock().now(),
            ..self.line().clone()
        };
        line.set_code(code.as_u16());
        log.append(vec![line]).await;
    }
}
