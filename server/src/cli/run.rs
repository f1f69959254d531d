//! `sutler run`: a command with credentials in its environment.
//!
//! The command replaces this process, so signals and its exit code need no passing on. Only
//! `--restart-on-change` keeps a parent, which then forwards both.

use std::{
    collections::{BTreeMap, BTreeSet},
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
    client_options, client_variables,
    context::Context,
    credentials::{Credentials, Encoding, StartTimeout},
    exit::ExitError,
    output,
    target::Target,
};

/// Our own secrets, which would give the command far more than one binding.
const OWN_SECRETS: [&str; 6] = [
    "SUTLER_TOKEN",
    "SUTLER_TOKEN_FILE",
    "SUTLER_ADMIN_TOKEN",
    "SUTLER_BROKER_PASSWORD",
    "SUTLER_PASSWORD",
    "SUTLER_STORE",
];

/// Variables that choose what code runs. A broker names the keys, and must not get to set these.
const CODE_LOADING: [&str; 12] = [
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
const CODE_LOADING_PREFIXES: [&str; 3] = ["LD_", "DYLD_", "SUTLER_"];

const TERMINATING_SIGNALS: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::QUIT];
const OTHER_SIGNALS: [Signal; 3] = [Signal::HUP, Signal::USR1, Signal::USR2];

type Variables = BTreeMap<String, String>;

#[derive(Default)]
struct Environment {
    variables: Variables,
    /// All that each driver's binding with no prefix gives, the names that were left out included.
    of_drivers: Vec<Variables>,
}

#[derive(clap::Parser)]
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
    #[command(flatten)]
    start_timeout: StartTimeout,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// One binding's credentials, and what to put before their names.
struct BindingEnv<'a> {
    prefix: &'a str,
    credentials: Credentials<'a>,
}

impl Run {
    pub async fn run(self, context: &Context) -> Result<()> {
        let bindings = self.read_bindings(context).await?;
        let environment = environment_of(&bindings)?;
        if !self.restart_on_change {
            return Err(self.not_started(self.command(&environment).exec()).into());
        }
        Err(exit_of(self.supervise(bindings, environment).await?).into())
    }

    /// Starts `command` as a child, as `sutler run` would with this one binding.
    pub async fn start(
        context: &Context,
        binding: &Target,
        command: Vec<OsString>,
    ) -> Result<Child> {
        let flags = ["run", "--binding", &binding.key.name, "--"].map(OsString::from);
        let run = <Self as clap::Parser>::try_parse_from(flags.into_iter().chain(command))?;
        let environment = environment_of(&run.read_bindings(context).await?)?;
        Ok(run.spawn(&environment)?)
    }

    async fn read_bindings<'a>(&'a self, context: &'a Context) -> Result<Vec<BindingEnv<'a>>> {
        let startup = self.start_timeout.begin();
        let mut bindings = Vec::new();
        for word in &self.bindings {
            let (prefix, name) = word.split_once('=').unwrap_or(("", word));
            let binding = context.target::<ServiceBinding>(name)?;
            let credentials =
                Credentials::read(context.client()?, binding, Encoding::Shell, &startup).await?;
            bindings.push(BindingEnv {
                prefix,
                credentials,
            });
        }
        Ok(bindings)
    }

    fn command(&self, environment: &Environment) -> Command {
        let mut words = self.command.iter();
        let mut command = Command::new(words.next().cloned().unwrap_or_default());
        for variables in &environment.of_drivers {
            for name in client_variables::overriding(variables) {
                command.env_remove(name);
            }
            command.args(client_options::leading_arguments(&self.command, variables));
        }
        command.args(words).envs(&environment.variables);
        for name in OWN_SECRETS {
            command.env_remove(name);
        }
        command
    }

    fn not_started(&self, error: io::Error) -> ExitError {
        let program = self
            .command
            .first()
            .map(|it| it.display().to_string())
            .unwrap_or_default();
        ExitError::NotStarted { program, error }
    }

    fn spawn(&self, environment: &Environment) -> Result<Child, ExitError> {
        let mut command = tokio::process::Command::from(self.command(environment));
        command.spawn().map_err(|error| self.not_started(error))
    }

    async fn supervise(
        &self,
        mut bindings: Vec<BindingEnv<'_>>,
        mut environment: Environment,
    ) -> Result<ExitStatus> {
        let mut signals = listen_for_signals()?;
        let mut child = self.spawn(&environment)?;
        let (mut restarting, mut terminating) = (false, false);
        let mut kill_at = None;
        loop {
            tokio::select! {
                biased;
                Some(signal) = signals.next() => {
                    terminating |= TERMINATING_SIGNALS.contains(&signal);
                    send(&child, signal);
                }
                status = child.wait() => {
                    if terminating || !restarting {
                        return Ok(status?);
                    }
                    child = self.spawn(&environment)?;
                    (restarting, kill_at) = (false, None);
                }
                () = sleep_until(kill_at.unwrap_or_else(Instant::now)), if kill_at.is_some() => {
                    send(&child, Signal::KILL);
                    kill_at = None;
                }
                () = any_change(&mut bindings), if !terminating && !restarting => match environment_of(&bindings) {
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

/// Has this process end as its child did.
pub fn exit_of(status: ExitStatus) -> ExitError {
    let code = status
        .code()
        .or_else(|| status.signal().map(|number| 128 + number));
    ExitError::Child(code.and_then(|code| code.try_into().ok()).unwrap_or(1))
}

async fn any_change(bindings: &mut [BindingEnv<'_>]) {
    select_all(
        bindings
            .iter_mut()
            .map(|it| Box::pin(it.credentials.changed())),
    )
    .await;
}

pub fn listen_for_signals() -> io::Result<impl Stream<Item = Signal> + Unpin> {
    let mut streams = Vec::new();
    for which in TERMINATING_SIGNALS.into_iter().chain(OTHER_SIGNALS) {
        let mut listener = signal(SignalKind::from_raw(which.as_raw()))?;
        streams.push(stream::poll_fn(move |task| {
            listener.poll_recv(task).map(|it| it.map(|()| which))
        }));
    }
    Ok(stream::select_all(streams))
}

pub fn send(child: &Child, signal: Signal) {
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        // It fails only if the child has just ended, which the next wait reports.
        let _ = kill_process(pid, signal);
    }
}

fn environment_of(bindings: &[BindingEnv]) -> Result<Environment> {
    let mut environment = Environment::default();
    let (mut from_drivers, mut ambiguous) = (BTreeSet::new(), BTreeSet::new());
    for BindingEnv {
        prefix,
        credentials,
    } in bindings
    {
        let cure = format!(
            "give a prefix, as in --binding APP_={}",
            credentials.binding.key.name
        );
        let mut variables = Variables::from_iter(assignments(&credentials.body));
        let is_driver = prefix.is_empty() && client_variables::type_of(&variables).is_some();
        if is_driver {
            client_variables::add(&mut variables)?;
            client_options::add_option_files(&mut variables)?;
            environment.of_drivers.push(variables.clone());
        }
        for (key, value) in variables {
            let name = format!("{prefix}{key}");
            if CODE_LOADING.contains(&name.as_str())
                || CODE_LOADING_PREFIXES.iter().any(|it| name.starts_with(it))
            {
                output::warn(format!(
                    "{name} is not passed on, as it decides what code runs; {cure}"
                ));
                continue;
            }
            let is_generic = is_driver && client_variables::GENERIC.contains(&name.as_str());
            if is_generic && !from_drivers.insert(name.clone()) {
                ambiguous.insert(name);
                continue;
            }
            ensure!(
                !environment.variables.contains_key(&name),
                "two bindings give {name}; {cure}"
            );
            environment.variables.insert(name, value);
        }
    }
    environment
        .variables
        .retain(|name, _| !ambiguous.contains(name));
    Ok(environment)
}

/// Reads the `shell` format, so that the server alone decides how variables are named.
fn assignments(script: &str) -> Vec<(String, String)> {
    let words = shlex::split(script).unwrap_or_default();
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
