//! The two ways for a person to prove who they are: this machine's browser, or a code on another device.

use std::{collections::HashMap, net::Ipv4Addr, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use axum::{Router, extract::Query, http::StatusCode, routing::get};
use serde_json::json;
use sutler_api::{BrowserLogin, DeviceLogin, LoginTokenRequest, LoginTokens};
use tokio::{net::TcpListener, sync::mpsc, time::timeout};

use super::tokens::{ask, post};
use crate::cli::{
    client::{Client, is_transient},
    output,
};

const PATIENCE: Duration = Duration::from_mins(10);
const LONGEST_DEVICE_WAIT: Duration = Duration::from_hours(1);

pub async fn in_browser(client: &Client, provider: &str, port: u16) -> Result<LoginTokens> {
    let listener = (TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await).with_context(|| {
        format!(
            "cannot wait for the browser on port {port}; choose another --port, or use --device"
        )
    })?;
    let redirect_uri = format!("http://{}/callback", listener.local_addr()?);
    let request = json!({"redirectURI": redirect_uri});
    let BrowserLogin {
        url,
        state,
        verifier,
    } = (post(client, provider, "browser", &request).await?.json()).await?;

    let (arrive, mut arrived) = mpsc::unbounded_channel();
    let callback = async move |Query(query): Query<HashMap<String, String>>| {
        // Any page can send the browser here, so only this sign-in's own redirect counts.
        if query.get("state") != Some(&state) {
            return (
                StatusCode::BAD_REQUEST,
                "This is not the sign-in that is waiting.",
            );
        }
        _ = arrive.send(query);
        (
            StatusCode::OK,
            "You can close this tab, and go back to the terminal.",
        )
    };
    let router = Router::new().route("/callback", get(callback));
    tokio::spawn(axum::serve(listener, router).into_future());

    output::note(format!("Sign in at {url}"));
    // A browser in the terminal holds its caller. Without any, the person has the address above.
    std::thread::spawn(move || webbrowser::open(&url));
    let mut query = (timeout(PATIENCE, arrived.recv()).await.ok().flatten())
        .context("the browser did not come back; try again, or use --device")?;
    let code = query.remove("code").ok_or_else(|| {
        let why = query.get("error_description").or(query.get("error"));
        anyhow!(
            "the issuer refused: {}",
            why.map_or("it gave no code", |it| it)
        )
    })?;
    let request = LoginTokenRequest {
        code: Some(code),
        verifier: Some(verifier),
        redirect_uri: Some(redirect_uri),
        ..LoginTokenRequest::default()
    };
    ask(client, provider, &request).await
}

pub async fn on_device(client: &Client, provider: &str) -> Result<LoginTokens> {
    let begun: DeviceLogin = (post(client, provider, "device", &json!({})).await?.json()).await?;
    output::note(format!(
        "On any device, sign in at {} with the code {}",
        begun.url, begun.user_code
    ));
    let request = LoginTokenRequest {
        device_code: Some(begun.device_code),
        ..LoginTokenRequest::default()
    };
    let mut pause = begun.interval_seconds.max(1);
    let polling = async {
        loop {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            match ask(client, provider, &request).await {
                Ok(waiting) if waiting.token.is_none() => {
                    pause = pause.saturating_add(waiting.slow_down_seconds);
                }
                Err(error) if is_transient(&error) => {}
                outcome => return outcome,
            }
        }
    };
    let life = Duration::from_secs(begun.expires_in_seconds).min(LONGEST_DEVICE_WAIT);
    match timeout(life, polling).await {
        Ok(outcome) => outcome,
        Err(_) => bail!("the code has expired; try again"),
    }
}
