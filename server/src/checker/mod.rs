//! `sutler broker check`: holds a broker or a driver to the OSB specification, with no server.

mod catalog;
mod lifecycle;
mod memory_host;
mod operations;
mod rules;
mod session;

use std::io::{Write, stderr};

use anyhow::{Result, bail};
use futures_util::{FutureExt, future::LocalBoxFuture};

use self::{lifecycle::Trial, session::Session};
use crate::{
    cli::{CheckRequest, Finding},
    drivers,
    support::{signals, trust},
};

pub fn run(request: CheckRequest, report: &dyn Fn(Finding)) -> LocalBoxFuture<'_, Result<()>> {
    async move {
        trust::provider();
        let modules = &request.flags.modules;
        let scratch = (modules.modules_dir.as_ref().map(|_| tempfile::tempdir())).transpose()?;
        (scratch.iter()).try_for_each(|scratch| drivers::allow_modules(modules, scratch.path()))?;
        let session = Session::open(&request, report)?;
        let Some(services) = catalog::check(&session).await else {
            return Ok(());
        };
        if request.flags.provision {
            let trial = Trial::choose(&session, &request, &services)?;
            run_until_told_twice(&trial).await?;
        }
        Ok(())
    }
    .boxed_local()
}

/// The first Ctrl-C skips to the clean-up. The second gives that up.
async fn run_until_told_twice(trial: &Trial<'_>) -> Result<()> {
    let interrupted = signals::stop_requested()?;
    let told_twice = async {
        interrupted.cancelled().await;
        let again = signals::stop_requested()?;
        let note = "Cleaning up, once the broker has finished. Press Ctrl-C again to give that up.";
        let _ = writeln!(stderr(), "{note}");
        again.cancelled().await;
        anyhow::Ok(())
    };
    tokio::select! {
        () = trial.run(&interrupted) => {}
        told = told_twice => told?,
    }
    trial.report_leftovers();
    if interrupted.is_cancelled() {
        bail!("interrupted before all checks were made");
    }
    Ok(())
}
