//! One connection of the admin. It opens only if the admin has the rights to keep the promises.

use std::collections::HashMap;

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use redis::{
    AsyncConnectionConfig, Cmd, FromRedisValue, RedisConnectionInfo, ServerError, Value,
    aio::MultiplexedConnection,
};
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use crate::drivers::{
    driver::{Failure, Result},
    pool::TRUSTED_IDLE,
};

const OLDEST_VERSION: (u32, u32) = (7, 0);
/// From this version of Valkey on, an ACL can name databases.
const FENCING_VERSION: (u32, u32) = (9, 1);

/// Each rule that the admin needs, and a command that shows whether it has it.
const NEEDED_RULES: [(&str, &str); 22] = [
    ("+acl", "acl setuser x"),
    ("+acl", "acl getuser x"),
    ("+acl", "acl deluser x"),
    ("+acl", "acl users"),
    ("+acl", "acl list"),
    ("+acl", "acl save"),
    ("+ping", "ping"),
    ("+info", "info"),
    ("+config|get", "config get x"),
    ("+command|info", "command info"),
    ("+select", "select 1"),
    ("+watch", "watch x"),
    ("+unwatch", "unwatch"),
    ("+multi", "multi"),
    ("+exec", "exec"),
    ("+set", "set x x"),
    ("+unlink", "unlink x"),
    ("+scan", "scan 0"),
    ("+dbsize", "dbsize"),
    ("+memory|usage", "memory usage x"),
    ("+flushdb", "flushdb"),
    ("+bgsave", "bgsave"),
];

/// A command of these fixed words. Anything else is added with [`with`], so that it stays one argument.
pub fn command(words: &str) -> Cmd {
    let mut command = Cmd::new();
    for word in words.split(' ') {
        command.arg(word);
    }
    command
}

pub fn with(words: &str, arguments: impl redis::ToRedisArgs) -> Cmd {
    let mut command = command(words);
    command.arg(arguments);
    command
}

pub struct Connector {
    pub host: String,
    pub port: u16,
    pub tls: Option<(TlsConnector, ServerName<'static>)>,
    pub username: String,
    pub password: String,
}

impl Manager for Connector {
    type Type = Session;
    type Error = Failure;

    async fn create(&self) -> Result<Session> {
        let stream = TcpStream::connect((&*self.host, self.port)).await;
        let stream = stream.map_err(unreachable)?;
        stream.set_nodelay(true).map_err(unreachable)?;
        let mut session = match &self.tls {
            Some((tls, name)) => {
                let stream = tls.connect(name.clone(), stream).await;
                Session::over(stream.map_err(unreachable)?).await?
            }
            None => Session::over(stream).await?,
        };
        let login = with("AUTH", (&self.username, &self.password));
        session.ask::<()>(login).await?;
        session.check_rights(&self.username).await?;
        session.read_version().await?;
        Ok(session)
    }

    async fn recycle(&self, session: &mut Session, metrics: &Metrics) -> RecycleResult<Failure> {
        let is_trusted = metrics.last_used() < TRUSTED_IDLE;
        if session.is_spent || !(is_trusted || session.ask::<()>(command("PING")).await.is_ok()) {
            return Err(RecycleError::message("the connection is spent"));
        }
        Ok(())
    }
}

/// Between two requests it is always in database 0.
pub struct Session {
    connection: MultiplexedConnection,
    _pump: AbortOnDropHandle<()>,
    /// `Valkey` or `Redis`.
    pub product: &'static str,
    pub version: (u32, u32),
    /// Set by an error or a dropped call, after which the rights may have changed.
    is_spent: bool,
}

impl Session {
    async fn over(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Self> {
        let silent = RedisConnectionInfo::default().set_skip_set_lib_name();
        // The call has a limit of its own.
        let patient = AsyncConnectionConfig::new().set_response_timeout(None);
        let opened = MultiplexedConnection::new_with_config(&silent, stream, patient).await;
        let (connection, pump) = opened.map_err(unreachable)?;
        Ok(Self {
            connection,
            _pump: AbortOnDropHandle::new(tokio::spawn(pump)),
            product: "Redis",
            version: (0, 0),
            is_spent: false,
        })
    }

    async fn check_rights(&mut self, admin: &str) -> Result<()> {
        let trial =
            |(_, tried): &(_, &str)| with("ACL DRYRUN", (admin, Vec::from_iter(tried.split(' '))));
        let answers = self.send(NEEDED_RULES.iter().map(trial).collect()).await?;
        let mut missing = Vec::new();
        for ((rule, _), answer) in NEEDED_RULES.into_iter().zip(answers) {
            missing.push(match answer {
                Value::Okay => continue,
                Value::ServerError(error) if error.code() == "NOPERM" => "+acl",
                Value::ServerError(error) if error.code() == "ERR" => return Err(too_old()),
                answer => match read::<String>(answer)? {
                    words if words.ends_with(" key") => "~*",
                    words if words.contains("database") => "alldbs",
                    _ => rule,
                },
            });
        }
        missing.sort_unstable();
        missing.dedup();
        if missing.is_empty() {
            return Ok(());
        }
        Err(Failure::Denied(format!(
            "the admin lacks a right; run ACL SETUSER {admin} {}",
            missing.join(" ")
        )))
    }

    async fn read_version(&mut self) -> Result<()> {
        let info = self.info("server").await?;
        // Valkey also gives the version of Redis that it came from.
        let valkey = info.get("valkey_version");
        if valkey.is_some() {
            self.product = "Valkey";
        }
        let version = valkey.or(info.get("redis_version")).map_or("", |it| it);
        let mut numbers = version.split('.').map(|it| it.parse().unwrap_or(0));
        self.version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        match self.version < OLDEST_VERSION {
            true => Err(too_old()),
            false => Ok(()),
        }
    }

    pub fn can_fence_databases(&self) -> bool {
        self.product == "Valkey" && self.version >= FENCING_VERSION
    }

    /// The fields of a section of `INFO`.
    pub async fn info(&mut self, section: &str) -> Result<HashMap<String, String>> {
        let text: String = self.ask(with("INFO", section)).await?;
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        Ok(fields
            .map(|(name, value)| (name.into(), value.into()))
            .collect())
    }

    /// Empty if the server has no such setting.
    pub async fn setting(&mut self, name: &str) -> Result<String> {
        let mut pair: Vec<String> = self.ask(with("CONFIG GET", name)).await?;
        Ok(pair.pop().unwrap_or_default())
    }

    /// Runs a command that changes nothing.
    pub async fn ask<T: FromRedisValue>(&mut self, query: Cmd) -> Result<T> {
        read(self.ask_all(vec![query]).await?.pop().unwrap_or(Value::Nil))
    }

    /// Runs commands that change nothing, in one round trip.
    pub async fn ask_all(&mut self, queries: Vec<Cmd>) -> Result<Vec<Value>> {
        let answers = self.send(queries).await?;
        self.check(&answers)?;
        Ok(answers)
    }

    /// The same, in another database.
    pub async fn ask_in(&mut self, database: u32, mut queries: Vec<Cmd>) -> Result<Vec<Value>> {
        queries.insert(0, with("SELECT", database));
        queries.push(command("SELECT 0"));
        let mut answers = self.ask_all(queries).await?;
        answers.pop();
        Ok(answers.into_iter().skip(1).collect())
    }

    /// Runs commands in one round trip. One that fails does not stop the others.
    pub async fn execute(&mut self, commands: Vec<Cmd>) -> Result<()> {
        let answers = self.ask_all(commands).await;
        answers.map(drop).map_err(Failure::interrupted)
    }

    /// Runs all of `commands` at once, or none if a key that the session watches was touched. Says which.
    pub async fn transact(&mut self, mut commands: Vec<Cmd>) -> Result<bool> {
        commands.insert(0, command("MULTI"));
        commands.push(command("EXEC"));
        let mut answers = self.send(commands).await.map_err(Failure::interrupted)?;
        let outcome = answers.pop();
        // A command that is refused as it is queued cancels them all.
        self.check(&answers)?;
        match outcome {
            Some(Value::Array(answers)) => {
                self.check(&answers).map_err(Failure::interrupted)?;
                Ok(true)
            }
            outcome => self.check(outcome.as_slice()).map(|()| false),
        }
    }

    /// The server's errors are among the answers.
    pub async fn send(&mut self, commands: Vec<Cmd>) -> Result<Vec<Value>> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let was_spent = std::mem::replace(&mut self.is_spent, true);
        let (mut pipeline, count) = (redis::pipe(), commands.len());
        for command in commands {
            pipeline.add_command(command);
        }
        let answers = self.connection.send_packed_commands(&pipeline, 0, count);
        let answers = answers.await.map_err(unreachable)?;
        self.is_spent = was_spent;
        Ok(answers)
    }

    pub fn check(&mut self, answers: &[Value]) -> Result<()> {
        for answer in answers {
            if let Value::ServerError(error) = answer {
                self.is_spent = true;
                return Err(failure_of(error));
            }
        }
        Ok(())
    }
}

pub fn read<T: FromRedisValue>(answer: Value) -> Result<T> {
    if let Value::ServerError(error) = &answer {
        return Err(failure_of(error));
    }
    // The client's own error would quote the answer, which may be a tenant's.
    T::from_redis_value(answer)
        .map_err(|_| Failure::Busy("the server's answer is not that of Valkey or Redis".to_owned()))
}

fn unreachable(error: impl std::fmt::Display) -> Failure {
    Failure::Unreachable(format!("the connection to the server failed: {error}"))
}

fn too_old() -> Failure {
    let words = "the server lacks commands of Redis 7; upgrade it, or undo its rename-command";
    Failure::Refused(words.to_owned())
}

fn failure_of(error: &ServerError) -> Failure {
    let details = error.details().unwrap_or_default();
    let words = format!("the server says: {} {details}", error.code());
    match error.code() {
        "WRONGPASS" | "NOAUTH" | "NOPERM" | "DENIED" => Failure::Denied(words),
        "OOM" => Failure::Refused(format!("{words} The server is full; raise its maxmemory")),
        "BUSY" | "LOADING" | "MISCONF" | "READONLY" | "MASTERDOWN" | "NOREPLICAS" => {
            Failure::Busy(words)
        }
        _ if details.starts_with("max number of clients") => Failure::Busy(words),
        _ => Failure::Refused(words),
    }
}
