//! The `sutler` binary.

use std::process::ExitCode;

use clap::Parser;
use sutler::{demo, serve};

/// Much of a request's time goes to small allocations, which this makes cheaper.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A service control plane for Open Service Brokers
#[derive(Parser)]
#[command(name = "sutler", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<serve::Flags>),
    /// Run the demo broker alone
    DemoBroker(demo::Args),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    serve::install_provider();
    let outcome = tokio::runtime::Runtime::new()
        .map_err(anyhow::Error::from)
        .and_then(|runtime| {
            let outcome = runtime.block_on(run(arguments));
            // Waiting for a blocked thread, such as one in a DNS look-up, would hold the exit up.
            runtime.shutdown_background();
            outcome
        });
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    match arguments.command {
        Command::Serve(flags) => serve::run(*flags).await?,
        Command::DemoBroker(args) => demo::run(args).await?,
    }
    Ok(ExitCode::SUCCESS)
}
