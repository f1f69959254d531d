//! `sutler demo-broker`: the demo broker alone, for any platform to register.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Context;
use axum::routing::get;
use tokio::net::TcpListener;
use url::Url;

use super::{broker::DemoBroker, routes::reachable};
use crate::support::signals;

/// How long open requests may go on after a signal to stop.
const DRAIN: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, env = "SUTLER_LISTEN", default_value = "127.0.0.1:8481")]
    listen: SocketAddr,
    /// Where the buckets are kept
    #[arg(long, env = "SUTLER_DATA_DIR", default_value = "./sutler-demo-data")]
    data_dir: PathBuf,
    /// The URL that credentials give for this broker [default: the address listened on]
    #[arg(long, env = "SUTLER_PUBLIC_URL")]
    public_url: Option<Url>,
    /// The username that a platform logs in with
    #[arg(long, env = "SUTLER_USERNAME", default_value = "demo")]
    username: String,
    /// Its password [default: a random one that stays with the data directory, and is printed]
    #[arg(long, env = "SUTLER_PASSWORD", hide_env_values = true)]
    password: Option<String>,
}

/// Serves until SIGTERM or SIGINT.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let stop = signals::stop_requested()?;
    let listener = TcpListener::bind(args.listen)
        .await
        .with_context(|| format!("cannot listen on {}; choose another --listen", args.listen))?;
    let url = format!("http://{}", reachable(listener.local_addr()?));
    let public_url = args.public_url.as_ref().map_or(url.as_str(), Url::as_str);

    let mut broker = DemoBroker::open(&args.data_dir, public_url)?;
    broker.username = args.username.into();
    match args.password.filter(|password| !password.is_empty()) {
        Some(password) => broker.password = password.into(),
        None => println!(
            "Username: {}\nPassword: {}",
            broker.username, broker.password
        ),
    }
    println!("The demo broker is listening on {url}");

    let healthy = get(async || "ok\n");
    let routes = broker
        .router()
        .route("/healthz", healthy.clone())
        .route("/readyz", healthy);
    let serving =
        axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
    let draining = async {
        stop.cancelled().await;
        tokio::time::sleep(DRAIN).await;
    };
    tokio::select! {
        served = serving => Ok(served?),
        () = draining => Ok(()),
    }
}
