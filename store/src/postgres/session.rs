//! One connection to PostgreSQL. No error from here quotes the URL, which may hold a password.

use std::{error::Error as _, future::poll_fn, io, sync::Arc, time::Duration};

use tokio::{sync::Notify, task::AbortHandle, time::Instant};
use tokio_postgres::{AsyncMessage, Client, Config, config::TargetSessionAttrs, error::SqlState};

use super::tls::Tls;
use crate::error::{Error, Result};

/// The longest wait for a connection, or for the answer to one of the store's calls.
const TIMEOUT: Duration = Duration::from_secs(6);
/// How long a start waits for a database that is not up yet, and how often it looks.
const START_UP_PATIENCE: Duration = Duration::from_secs(20);
const START_UP_INTERVAL: Duration = Duration::from_millis(250);

/// The timeouts free the write lock from a replica that is paused or cut off. The planner's
/// settings stop a plan made while the tables were small from scanning them once they are large.
const SETTINGS: &str = "
    SET idle_in_transaction_session_timeout = '3s';
    SET tcp_user_timeout = '3s';
    SET statement_timeout = '5s';
    SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') <> 'remote_apply'";

/// A parsed `postgres://` URL.
#[derive(Clone)]
pub(super) struct Target {
    config: Config,
    tls: Tls,
}

impl Target {
    pub fn parse(url: &str) -> Result<Self> {
        let malformed = |detail: &str| {
            Error::Open(format!(
                "the PostgreSQL URL must look like postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE; {detail}"
            ))
        };
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(malformed("this one starts differently"));
        }
        if url.matches('@').count() > 1 {
            return Err(malformed("write any other @ as %40"));
        }
        let (credentials, rest) = url.split_at(url.find('@').unwrap_or(0));
        if (credentials.split_once('?')).is_some_and(|(_, query)| query.contains('=')) {
            return Err(malformed(
                "write an @ in an option as %40, and a ? in a password as %3F",
            ));
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        // tokio-postgres knows neither `sslrootcert` nor the verifying modes, so these are ours.
        let mut mode = std::env::var("PGSSLMODE").ok();
        let mut root_file = std::env::var("PGSSLROOTCERT").ok();
        let mut others = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let decode = |value| {
                Some(
                    percent_encoding::percent_decode_str(value)
                        .decode_utf8_lossy()
                        .into_owned(),
                )
            };
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = decode(value),
                Some(("sslrootcert", value)) => root_file = decode(value),
                _ => others.push(pair),
            }
        }
        let mut config: Config = format!("{credentials}{place}?{}", others.join("&"))
            .parse()
            .map_err(|error| malformed(&describe(&error)))?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("sutler");
        }
        if config.get_connect_timeout().is_none() {
            // Leaves time to try the next host, if the URL names several.
            config.connect_timeout(TIMEOUT / 3);
        }
        // A standby's answers would be stale.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        Ok(Self {
            config,
            tls: Tls::new(mode.as_deref(), root_file.as_deref())?,
        })
    }

    pub async fn connect(&self, listener: Option<Listener>) -> Result<Session, Unconnected> {
        let attempt = |mode| async move {
            self.config
                .clone()
                .ssl_mode(mode)
                .connect(self.tls.connector.clone())
                .await
        };
        let connecting = async {
            let (mut problems, mut may_pass) = (Vec::new(), false);
            for mode in self.tls.attempts {
                match attempt(*mode).await {
                    Ok(connected) => return Ok(connected),
                    Err(error) => {
                        may_pass |= is_absence(&error);
                        problems.push(describe(&error));
                    }
                }
            }
            problems.dedup();
            Err(Unconnected {
                problem: problems.join("; then "),
                may_pass,
            })
        };
        let (client, mut connection) = tokio::time::timeout(TIMEOUT, connecting)
            .await
            .map_err(|_| Unconnected::for_now(silence(TIMEOUT)))??;
        let listen = if listener.is_some() {
            "; LISTEN sutler"
        } else {
            ""
        };
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                if let (AsyncMessage::Notification(notice), Some(listener)) = (message, &listener)
                    && notice.payload() != listener.replica
                {
                    listener.written.notify_one();
                }
            }
        });
        let session = Session {
            client,
            driver: driver.abort_handle(),
            timeout: TIMEOUT,
        };
        (session.execute(&format!("{SETTINGS}{listen}")).await)
            .map_err(|error| Unconnected::for_now(error.cause()))?;
        Ok(session)
    }
}

/// Why no connection was made.
pub(super) struct Unconnected {
    problem: String,
    /// Whether waiting could help, as it cannot with a wrong password or certificate.
    may_pass: bool,
}

impl Unconnected {
    fn for_now(problem: String) -> Self {
        Self {
            problem,
            may_pass: true,
        }
    }
}

impl From<Unconnected> for Error {
    fn from(Unconnected { problem, .. }: Unconnected) -> Self {
        Self::Unavailable(format!("cannot connect to PostgreSQL: {problem}"))
    }
}

/// Whether the database is down, starting or full, and has not turned us away for good.
fn is_absence(error: &tokio_postgres::Error) -> bool {
    let passing = [SqlState::CANNOT_CONNECT_NOW, SqlState::TOO_MANY_CONNECTIONS];
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<io::Error>());
    // rustls reports a certificate that it does not trust as invalid data.
    cause.is_some_and(|cause| cause.kind() != io::ErrorKind::InvalidData)
        || error.is_closed()
        || error.code().is_some_and(|code| passing.contains(code))
}

/// Hears of the commits of every replica but its own.
#[derive(Clone)]
pub(super) struct Listener {
    pub replica: String,
    pub written: Arc<Notify>,
}

/// Dropping it closes the connection, which rolls back any open transaction.
pub struct Session {
    pub client: Client,
    driver: AbortHandle,
    timeout: Duration,
}

impl Session {
    /// A connection for migrations and restores, whose statements may take minutes.
    pub async fn for_maintenance(url: &str) -> Result<Self> {
        Target::parse(url)?.connect(None).await?.unhurried().await
    }

    /// The same, but gives a database that was started together with the server time to come up.
    pub async fn for_start_up(url: &str) -> Result<Self> {
        let (target, started) = (Target::parse(url)?, Instant::now());
        let mut reported = String::new();
        loop {
            match target.connect(None).await {
                Err(failure) if failure.may_pass && started.elapsed() < START_UP_PATIENCE => {
                    if failure.problem != reported {
                        reported = failure.problem;
                        tracing::warn!(
                            problem = reported,
                            "waiting up to {START_UP_PATIENCE:?} for PostgreSQL"
                        );
                    }
                    tokio::time::sleep(START_UP_INTERVAL).await;
                }
                outcome => return outcome?.unhurried().await,
            }
        }
    }

    async fn unhurried(mut self) -> Result<Self> {
        self.execute(
            "SET statement_timeout = '30min'; SET idle_in_transaction_session_timeout = '30s'",
        )
        .await?;
        self.timeout = Duration::from_mins(31);
        Ok(self)
    }

    /// Runs statements that take no parameters.
    pub async fn execute(&self, sql: &str) -> Result<()> {
        self.call(self.client.batch_execute(sql)).await
    }

    /// Waits a bounded time for a call on `client`. A connection that does not answer is closed.
    pub async fn call<T>(
        &self,
        call: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let Ok(answer) = tokio::time::timeout(self.timeout, call).await else {
            self.hang_up();
            return Err(Error::Unavailable(format!(
                "PostgreSQL gave {}",
                silence(self.timeout)
            )));
        };
        Ok(answer?)
    }

    pub(super) fn hang_up(&self) {
        self.driver.abort();
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let message = format!("PostgreSQL: {}", describe(&error));
        if error.code() == Some(&SqlState::DISK_FULL) {
            Self::Full(message)
        } else {
            Self::Unavailable(message)
        }
    }
}

/// Leaves out an error's `DETAIL`, which can quote a row.
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

fn silence(timeout: Duration) -> String {
    format!("no answer within {} s", timeout.as_secs())
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use tokio_postgres::config::SslMode;

    use super::*;

    fn any_text(random: &mut Rng) -> String {
        let words = [
            "@", ":", "/", "?", "&", "=", "%", "%40", "[", ",", "sslmode=", "a", "é", "😀",
        ];
        (0..random.usize(1..6))
            .map(|_| words[random.usize(..words.len())])
            .collect()
    }

    #[test]
    fn each_part_of_a_url_reads_back_whatever_the_others_hold() {
        let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let modes: [(&str, &[SslMode]); 3] = [
            ("disable", &[SslMode::Disable]),
            ("allow", &[SslMode::Disable, SslMode::Require]),
            ("requir%65", &[SslMode::Require]),
        ];
        for seed in 0..500 {
            let mut random = Rng::with_seed(seed);
            let [user, password, database, name] = [(); 4].map(|()| any_text(&mut random));
            let (mode, attempts) = modes[random.usize(..modes.len())];
            let mut pairs = [
                format!("sslmode={mode}"),
                format!("application_name={}", encoded(&name)),
                String::new(),
            ];
            random.shuffle(&mut pairs);
            // People paste passwords, so only what must be escaped is.
            let pasted = password
                .replace('%', "%25")
                .replace('@', "%40")
                .replace('?', "%3F");
            let url = format!(
                "postgres://{}:{pasted}@db.test:6432/{}?{}",
                encoded(&user),
                encoded(&database),
                pairs.join("&")
            );
            let Target { config, tls } = Target::parse(&url).unwrap();
            assert_eq!(config.get_user(), Some(user.as_str()), "{url}");
            assert_eq!(config.get_password(), Some(password.as_bytes()), "{url}");
            assert_eq!(config.get_ports(), [6432_u16], "{url}");
            assert_eq!(config.get_dbname(), Some(database.as_str()), "{url}");
            assert_eq!(config.get_application_name(), Some(name.as_str()), "{url}");
            assert_eq!(tls.attempts, attempts, "{url}");
        }
    }

    #[test]
    fn an_at_sign_in_an_option_is_not_taken_for_the_end_of_a_login() {
        let refusal = Target::parse("postgres://db.test/db?sslmode=require&user=me@corp").err();
        assert!(refusal.unwrap().to_string().contains("%40"));
    }

    #[test]
    fn a_damaged_url_keeps_its_password_or_is_refused_without_quoting_it() {
        for seed in 0..1000 {
            let mut random = Rng::with_seed(seed);
            let mut rest = "db.test:6432/db?sslmode=disable&connect_timeout=1".to_owned();
            let place = random.usize(..=rest.len());
            rest.insert_str(place, &any_text(&mut random));
            let url = format!("postgres://me:hunter2?a&b@{rest}");
            match Target::parse(&url) {
                Ok(target) => assert_eq!(
                    target.config.get_password(),
                    Some("hunter2?a&b".as_bytes()),
                    "{url}"
                ),
                Err(refusal) => assert!(!refusal.to_string().contains("hunter2"), "{url}"),
            }
        }
    }
}
