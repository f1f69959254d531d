//! Exit codes, so that a script can tell a refusal from work that stalled or is still going on.

use std::process::ExitCode;

use super::output;

/// The endings that have a code of their own. Any other error is 1, and clap gives 2 for bad usage.
#[derive(Debug, thiserror::Error)]
pub enum Ending {
    #[error("{0}")]
    Stalled(String),
    #[error("{0}")]
    TimedOut(String),
    #[error("cannot run {program}: {error}")]
    NotStarted {
        program: String,
        error: std::io::Error,
    },
    /// The command that `run` started has ended, and has spoken for itself.
    #[error("the command ended with code {0}")]
    Child(u8),
}

pub fn report(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    let code = match error.downcast_ref() {
        Some(Ending::Child(code)) => return ExitCode::from(*code),
        Some(Ending::Stalled(_)) => 3,
        Some(Ending::TimedOut(_)) => 4,
        // As shells do.
        Some(Ending::NotStarted { error, .. }) if error.kind() == std::io::ErrorKind::NotFound => {
            127
        }
        Some(Ending::NotStarted { .. }) => 126,
        None => 1,
    };
    output::note(format!("error: {error:#}"));
    ExitCode::from(code)
}
