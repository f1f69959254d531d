//! The command line. It talks to the public API only, so it can do nothing that curl cannot.
//!
//! A command is a struct of its arguments with a `run` method, a variant here and an arm in `dispatch`.
//! Its heading and examples in `--help` are in `program/`.

mod apply;
mod attention;
mod backup;
mod binding;
mod blueprint;
mod broker;
mod broker_address;
mod broker_check;
mod broker_login;
mod client;
mod client_options;
mod client_variables;
mod connect;
mod connection;
mod context;
mod convert;
mod credentials;
mod cure;
mod delete;
mod describe;
mod dry_run;
mod exit;
mod expiry;
mod follow;
mod get;
mod history;
mod input;
mod instance;
mod key;
mod kubeconfig;
mod labels;
mod login;
mod manifest;
mod marketplace;
mod notifier;
mod output;
mod parameters;
mod patch;
mod plan;
mod project;
mod rollout;
mod run;
mod saved_file;
mod schedule;
mod schema;
mod share;
mod snapshot;
mod stack;
mod suggestions;
mod target;
mod token;
mod undelete;
mod usage;
mod wait;
mod write;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

pub use broker_check::{CheckRequest, Checker, Finding, Verdict};
use context::Context;
pub use context::Options;
pub use suggestions::improve_tips;

#[derive(Subcommand)]
pub enum Command {
    /// Register, check, refresh or remove a broker
    #[command(subcommand)]
    Broker(broker::Command),
    /// List the services, plans and Blueprints on offer
    Marketplace(marketplace::Marketplace),
    /// Create an instance of a service
    Provision(instance::Provision),
    /// Change an instance's plan, parameters or version
    Update(instance::Update),
    /// Try a stalled instance, binding or Snapshot again
    Retry(instance::Retry),
    /// Delete an instance
    Deprovision(instance::Deprovision),
    /// Bring back a deleted instance with its data, within its Broker's deletionGrace
    Undelete(undelete::Undelete),
    /// Dump a PostgreSQL or MySQL instance, to restore it later with `provision --from-snapshot`
    Snapshot(snapshot::TakeSnapshot),
    /// Save a Snapshot's plain dump
    Download(snapshot::Download),
    /// Let other namespaces bind to an instance, with the given parameters forced on them
    Share(share::Share),
    /// Withdraw a share, which unbinds its bindings
    Unshare(share::Parties),
    /// Set, move or remove the time at which objects are deleted
    Expire(expiry::Expire),
    /// Open an instance's usual client, with a login of your own that ends with it
    Connect(connect::Connect),
    /// Get credentials for an instance
    Bind(binding::Bind),
    /// Revoke a binding's credentials and delete it
    Unbind(binding::Unbind),
    /// Replace a binding's credentials with new ones
    Rotate(binding::Rotate),
    /// Print a binding's credentials
    Credentials(credentials::Print),
    /// Run a command with credentials in its environment
    Run(run::Run),
    /// Write credentials as files, in the servicebinding.io layout
    Project(project::Project),
    /// List or show objects of any kind
    Get(get::Get),
    /// List what needs a person, and the command for each
    Attention(attention::Attention),
    /// Send a sample through a Notifier
    #[command(subcommand)]
    Notifier(notifier::Command),
    /// Show an object with its conditions and Events
    Describe(describe::Describe),
    /// Create or change the objects in files
    Apply(apply::Apply),
    /// Delete objects, by name, by label or from files
    Delete(delete::Delete),
    /// Wait until objects are ready, or gone
    Wait(wait::Wait),
    /// List an object's saved specs
    History(history::History),
    /// Go back to a saved spec
    Rollback(history::Rollback),
    /// Install a Blueprint as a Stack, change it or upgrade it
    #[command(subcommand)]
    Stack(stack::Command),
    /// Run, follow or cancel a Stack's plans
    #[command(subcommand)]
    Plan(plan::Command),
    /// Follow, pause, resume or undo a Rollout
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Run, pause or resume a Schedule
    #[command(subcommand)]
    Schedule(schedule::Command),
    /// Make, list or revoke tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Sign in at the company's identity provider
    Login(login::Login),
    /// Sign out, and forget the tokens
    Logout(login::Logout),
    /// Choose the server and, with -n, the namespace for later commands
    Use(login::Use),
    /// Show the account and roles behind the token in use
    Whoami,
    /// Sum instance-hours and estimated costs
    Usage(usage::Usage),
    /// Save a consistent copy of everything that the server holds
    Backup(backup::Backup),
    /// Make a sealing key, or follow a change of key
    #[command(subcommand)]
    Key(key::Command),
    /// Print a configuration file for kubectl
    Kubeconfig(kubeconfig::Kubeconfig),
    /// Turn Kubernetes Service Catalog objects into Sutler's
    Convert(convert::Convert),
    /// Print a shell's completion script
    Completions {
        /// The shell that will load it
        shell: clap_complete::Shell,
    },
}

/// Lets the options of `program` also follow each of these commands, and none of its others.
pub fn share_options(program: clap::Command) -> clap::Command {
    let options: Vec<_> = program
        .get_arguments()
        .map(|it| it.clone().global(true))
        .collect();
    program.mut_subcommands(|command| {
        if Command::has_subcommand(command.get_name()) {
            command.args(&options)
        } else {
            command
        }
    })
}

/// Runs one command and reports its failure. `program` describes the whole command line.
pub fn run(
    command: Command,
    options: Options,
    program: fn() -> clap::Command,
    checker: Checker,
) -> ExitCode {
    let context = match Context::new(options) {
        Ok(context) => context,
        Err(error) => return exit::report(Err(error)),
    };
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(anyhow::Error::from)
        .and_then(|runtime| runtime.block_on(dispatch(command, &context, program, checker)));
    exit::report(outcome)
}

async fn dispatch(
    command: Command,
    context: &Context,
    program: fn() -> clap::Command,
    checker: Checker,
) -> Result<()> {
    match command {
        Command::Broker(it) => it.run(context, checker).await,
        Command::Marketplace(it) => it.run(context).await,
        Command::Provision(it) => it.run(context).await,
        Command::Update(it) => it.run(context).await,
        Command::Retry(it) => it.run(context).await,
        Command::Deprovision(it) => it.run(context).await,
        Command::Undelete(it) => it.run(context).await,
        Command::Snapshot(it) => it.run(context).await,
        Command::Download(it) => it.run(context).await,
        Command::Share(it) => it.run(context).await,
        Command::Unshare(it) => it.unshare(context).await,
        Command::Expire(it) => it.run(context).await,
        Command::Connect(it) => it.run(context).await,
        Command::Bind(it) => it.run(context).await,
        Command::Unbind(it) => it.run(context).await,
        Command::Rotate(it) => it.run(context).await,
        Command::Credentials(it) => it.run(context).await,
        Command::Run(it) => it.run(context).await,
        Command::Project(it) => it.run(context).await,
        Command::Get(it) => it.run(context).await,
        Command::Attention(it) => it.run(context).await,
        Command::Notifier(it) => it.run(context).await,
        Command::Describe(it) => it.run(context).await,
        Command::Apply(it) => it.run(context).await,
        Command::Delete(it) => it.run(context).await,
        Command::Wait(it) => it.run(context).await,
        Command::History(it) => it.run(context).await,
        Command::Rollback(it) => it.run(context).await,
        Command::Stack(it) => it.run(context).await,
        Command::Plan(it) => it.run(context).await,
        Command::Rollout(it) => it.run(context).await,
        Command::Schedule(it) => it.run(context).await,
        Command::Token(it) => it.run(context).await,
        Command::Login(it) => it.run(context).await,
        Command::Logout(it) => it.run(context).await,
        Command::Use(it) => it.run(context).await,
        Command::Whoami => token::whoami(context).await,
        Command::Usage(it) => it.run(context).await,
        Command::Backup(it) => it.run(context).await,
        Command::Key(it) => it.run(context).await,
        Command::Kubeconfig(it) => it.run(context).await,
        Command::Convert(it) => it.run(context),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut program(), "sutler", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
    }
}
