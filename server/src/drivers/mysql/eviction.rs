//! Ends the access of logins.
//!
//! A session that is in a routine or trigger is listed under its definer's name and host, `%`, and not its own.
//! Killing a login's sessions by name would miss such a one, and hit those of the logins that stay.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    error::UNKNOWN_SESSION,
    marks::Instance,
    sql::{accounts, literals},
};
use crate::drivers::driver::Result;

/// How long a session may take to show whose it is.
const LONGEST_DOUBT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(20);

struct Listed {
    id: u64,
    user: String,
    host: String,
}

impl Listed {
    fn runs_as_definer(&self) -> bool {
        self.host.starts_with('%')
    }

    /// An event has no port.
    fn is_client(&self) -> bool {
        self.host != "%"
    }
}

impl Instance<'_> {
    /// No session begins after this.
    pub async fn lock(&mut self, names: &[&str]) -> Result<()> {
        let command = format!("ALTER USER IF EXISTS {} ACCOUNT LOCK", accounts(names));
        self.admin.execute(&command).await?;
        Ok(())
    }

    /// Ends every session that is or may be that of `leaving`, which is locked and one of `logins`.
    pub async fn end_sessions_of(&mut self, leaving: &str, logins: &[&str]) -> Result<()> {
        let started = Instant::now();
        let is_suspect =
            |it: &Listed| it.is_client() && (it.user == leaving || it.runs_as_definer());
        let is_due = |it: &Listed| !it.runs_as_definer() || started.elapsed() > LONGEST_DOUBT;
        self.end_sessions(logins, is_suspect, is_due).await
    }

    pub async fn end_all_sessions(&mut self, logins: &[&str]) -> Result<()> {
        self.end_sessions(logins, |_| true, |_| true).await
    }

    /// Watches the sessions that are suspect now, and kills each once it is due, until none is left.
    async fn end_sessions(
        &mut self,
        logins: &[&str],
        is_suspect: impl Fn(&Listed) -> bool,
        is_due: impl Fn(&Listed) -> bool,
    ) -> Result<()> {
        let mut suspects = self.sessions(logins).await?;
        suspects.retain(&is_suspect);
        while !suspects.is_empty() {
            for session in suspects.iter().filter(|it| is_due(it)) {
                match self.admin.execute(&format!("KILL {}", session.id)).await {
                    Err(error) if !error.is(UNKNOWN_SESSION) => return Err(error.into()),
                    _ => {}
                }
            }
            sleep(PAUSE).await;
            let mut left = self.sessions(logins).await?;
            left.retain(|it| is_suspect(it) && suspects.iter().any(|known| known.id == it.id));
            suspects = left;
        }
        Ok(())
    }

    async fn sessions(&mut self, logins: &[&str]) -> Result<Vec<Listed>> {
        let query = format!(
            "SELECT id, user, host FROM information_schema.processlist WHERE user IN ({})",
            literals(logins)
        );
        let rows = self.admin.rows(&query).await?.into_iter();
        Ok(rows
            .map(|(id, user, host)| Listed { id, user, host })
            .collect())
    }
}
