//! `sutler run`: a command with credentials in its environment.
//!
//! The command replaces this process, so signals and its exit code need no passing on. Only
//! `--restart-on-change` keeps a parent, which then forwards both.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitStatus},
};

use anyhow::{Result, ensure};
use futures_util::{
    StreamExt,
    future::select_all,
    stream::{self, Stream},
};
use rustix::process::{Pid, Signal, kill_process};
use sutler_api::{Duration, ServiceBinding};
use tokio::{
    process::Child,
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep_until},
};

use super::{
    context::Context,
    credentials::{Credentials, Encoding},
    exit::Ending,
    output,
};

/// Our own secrets, which would give the command far more than one binding.
const WITHHELD: [&str; 5] = [
    "SUTLER_TOKEN",
    "SUTLER_ADMIN_TOKEN",
    "SUTLER_BROKER_PASSWORD",
    "SUTLER_PASSWORD",
    "SUTLER_STORE",
];

/// Variables that choose what code runs. A broker names the keys, and must not get to set these.
const GUARDED: [&str; 12] = [
    "PATH",
    "ENV",
    "BASH_ENV",
    "IFS",
    "SHELLOPTS",
    "NODE_OPTIONS",
    "PYTHONPATH",
    "PYTHONHOME",
    "PERL5OPT",
    "RUBYOPT",
    "JAVA_TOOL_OPTIONS",
    "GCONV_PATH",
];
const GUARDED_PREFIXES: [&str; 3] = ["LD_", "DYLD_", "SUTLER_"];

const ENDING_SIGNALS: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::QUIT];
const OTHER_SIGNALS: [Signal; 3] = [Signal::HUP, Signal::USR1, Signal::USR2];

type Environment = BTreeMap<String, String>;

#[derive(clap::Args)]
pub struct Run {
    /// Whose credentials to pass; may be repeated
    #[arg(long = "binding", required = true, value_name = "[PREFIX=]NAME")]
    bindings: Vec<String>,
    /// Stop the command and start it again when the credentials change
    #[arg(long)]
    restart_on_change: bool,
    /// On a restart, how long after SIGTERM to send SIGKILL
    #[arg(long, default_value = "10s", value_name = "DURATION")]
    stop_timeout: Duration,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// One binding's credentials, and what to put before their names.
struct Supply<'a> {
    prefix: &'a str,
    credentials: Credentials<'a>,
}

impl Run {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut supplies = Vec::new();
        for word in &self.bindings {
            let (prefix, name) = word.split_once('=').unwrap_or(("", word));
            let binding = context.target::<ServiceBinding>(name)?;
            let credentials =
                Credentials::read(context.client()?, binding, Encoding::Shell).await?;
            supplies.push(Supply {
                prefix,
                credentials,
            });
        }
        let environment = environment_of(&supplies)?;
        if !self.restart_on_change {
            return Err(self.not_started(self.command(&environment).exec()).into());
        }
        let status = self.supervise(supplies, environment).await?;
        let code = status
            .code()
            .or_else(|| status.signal().map(|number| 128 + number));
        Err(Ending::Child(code.and_then(|code| code.try_into().ok()).unwrap_or(1)).into())
    }

    fn command(&self, environment: &Environment) -> Command {
        let mut words = self.command.iter();
        let mut command = Command::new(words.next().cloned().unwrap_or_default());
        command.args(words).envs(environment);
        for name in WITHHELD {
            command.env_remove(name);
        }
        command
    }

    fn not_started(&self, error: io::Error) -> Ending {
        let program = self
            .command
            .first()
            .map(|it| it.display().to_string())
            .unwrap_or_default();
        Ending::NotStarted { program, error }
    }

    fn spawn(&self, environment: &Environment) -> Result<Child, Ending> {
        let mut command = tokio::process::Command::from(self.command(environment));
        command.spawn().map_err(|error| self.not_started(error))
    }

    async fn supervise(
        &self,
        mut supplies: Vec<Supply<'_>>,
        mut environment: Environment,
    ) -> Result<ExitStatus> {
        let mut signals = listen_for_signals()?;
        let mut child = self.spawn(&environment)?;
        let (mut restarting, mut ending) = (false, false);
        let mut kill_at = None;
        loop {
            tokio::select! {
                biased;
                Some(signal) = signals.next() => {
                    ending |= ENDING_SIGNALS.contains(&signal);
                    send(&child, signal);
                }
                status = child.wait() => {
                    if ending || !restarting {
                        return Ok(status?);
                    }
                    child = self.spawn(&environment)?;
                    (restarting, kill_at) = (false, None);
                }
                () = sleep_until(kill_at.unwrap_or_else(Instant::now)), if kill_at.is_some() => {
                    send(&child, Signal::KILL);
                    kill_at = None;
                }
                () = any_change(&mut supplies), if !ending && !restarting => match environment_of(&supplies) {
                    Ok(new) => {
                        output::note("the credentials have changed; restarting the command");
                        send(&child, Signal::TERM);
                        (environment, restarting) = (new, true);
                        kill_at = Some(Instant::now() + self.stop_timeout.get());
                    }
                    Err(error) => output::warn(format!("not restarting: {error:#}")),
                },
            }
        }
    }
}

async fn any_change(supplies: &mut [Supply<'_>]) {
    select_all(
        supplies
            .iter_mut()
            .map(|supply| Box::pin(supply.credentials.changed())),
    )
    .await;
}

fn listen_for_signals() -> io::Result<impl Stream<Item = Signal> + Unpin> {
    let mut streams = Vec::new();
    for which in ENDING_SIGNALS.into_iter().chain(OTHER_SIGNALS) {
        let mut listener = signal(SignalKind::from_raw(which.as_raw()))?;
        streams.push(stream::poll_fn(move |task| {
            listener.poll_recv(task).map(|it| it.map(|()| which))
        }));
    }
    Ok(stream::select_all(streams))
}

fn send(child: &Child, signal: Signal) {
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        // It fails only if the child has just ended, which the next wait reports.
        let _ = kill_process(pid, signal);
    }
}

fn environment_of(supplies: &[Supply]) -> Result<Environment> {
    let mut environment = Environment::new();
    for Supply {
        prefix,
        credentials,
    } in supplies
    {
        let cure = format!(
            "give a prefix, as in --binding APP_={}",
            credentials.binding.key.name
        );
        for (key, value) in assignments(&credentials.body) {
            let name = format!("{prefix}{key}");
            if GUARDED.contains(&name.as_str())
                || GUARDED_PREFIXES.iter().any(|it| name.starts_with(it))
            {
                output::warn(format!(
                    "{name} is not passed on, as it decides what code runs; {cure}"
                ));
                continue;
            }
            ensure!(
                !environment.contains_key(&name),
                "two bindings give {name}; {cure}"
            );
            environment.insert(name, value);
        }
    }
    Ok(environment)
}

/// Reads the `shell` format, so that the server alone decides how variables are named.
fn assignments(script: &str) -> Vec<(String, String)> {
    let mut words = vec![String::new()];
    let mut quoted = false;
    let mut letters = script.chars();
    while let (Some(letter), Some(word)) = (letters.next(), words.last_mut()) {
        match letter {
            '\'' => quoted = !quoted,
            '\\' if !quoted => word.extend(letters.next()),
            '\n' if !quoted => words.push(String::new()),
            _ => word.push(letter),
        }
    }
    let pairs = words.iter().filter_map(|word| word.split_once('='));
    pairs
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::properties::{seeded, soup};

    const WORDS: &[&str] = &["'", "\\", r"'\''", "\n", "\nPATH=", "=", "\"", " ", "é"];

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn no_quoted_value_is_changed_or_becomes_another_variable(
            pairs in prop::collection::vec(("[A_][A0_]{0,2}", soup(WORDS)), 0..4),
        ) {
            let mut script = String::new();
            for (name, value) in &pairs {
                script += &format!("{name}='{}'\n", value.replace('\'', r"'\''"));
            }
            prop_assert_eq!(assignments(&script), pairs);
        }
    }
}
