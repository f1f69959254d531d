//! Gets the issuer's tokens through the server, and keeps the saved ones fresh.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Method, Response};
use serde::Serialize;
use sutler_api::{API_PREFIX, LoginTokenRequest, LoginTokens, Timestamp};

use super::saved::{Editing, Saved, SavedLogin, name_of};
use crate::{
    cli::client::{Client, is_transient},
    support::clock,
};

const REFRESH_MARGIN: Duration = Duration::from_secs(60);

/// One step of signing in at a provider.
pub async fn post(
    client: &Client,
    provider: &str,
    step: &str,
    body: &impl Serialize,
) -> Result<Response> {
    let path = format!("{API_PREFIX}/login/{provider}/{step}");
    (client.send_as_it_is(client.request(Method::POST, &path).json(body))).await
}

pub async fn ask(client: &Client, provider: &str, with: &LoginTokenRequest) -> Result<LoginTokens> {
    Ok(post(client, provider, "token", with).await?.json().await?)
}

pub fn to_saved(provider: &str, tokens: LoginTokens) -> Result<SavedLogin> {
    let (token, expires_at) =
        (tokens.token.zip(tokens.expires_at)).context("the server gave no token")?;
    let now = Timestamp::now();
    let life = clock::between(now, expires_at);
    Ok(SavedLogin {
        provider: provider.to_owned(),
        token,
        expires_at,
        refresh_at: clock::after(now, life - REFRESH_MARGIN.min(life / 4)),
        refresh_token: tokens.refresh_token,
    })
}

/// The saved login for the client's server, refreshed if it is about to expire or its token is `refused`.
pub async fn current(client: &Client, refused: Option<&str>) -> Result<SavedLogin> {
    let server = &client.connection.server;
    let cure = || format!("run `sutler login {}`", name_of(server));
    let find = |saved: &Saved| {
        (saved.of(server).and_then(|it| it.login.clone()))
            .with_context(|| format!("you are not signed in; {}", cure()))
    };
    let lasts_until =
        |login: &SavedLogin, time| Timestamp::now() < time && refused != Some(&login.token);
    let login = find(&Saved::read()?)?;
    if lasts_until(&login, login.refresh_at) {
        return Ok(login);
    }
    let mut editing = Editing::begin().await?;
    // Another command may have refreshed it meanwhile.
    let old = find(&editing.saved)?;
    if lasts_until(&old, old.refresh_at) {
        return Ok(old);
    }
    let request = LoginTokenRequest {
        refresh_token: old.refresh_token.clone(),
        ..LoginTokenRequest::default()
    };
    let refreshed = match old.refresh_token {
        Some(_) => Some(ask(client, &old.provider, &request).await),
        None => None,
    };
    match refreshed {
        Some(Ok(tokens)) => {
            let mut login = to_saved(&old.provider, tokens)?;
            login.refresh_token = login.refresh_token.or(old.refresh_token);
            editing.saved.of_mut(server).login = Some(login.clone());
            editing.save().map(|()| login)
        }
        _ if lasts_until(&old, old.expires_at) => Ok(old),
        Some(Err(error)) if is_transient(&error) => Err(error.context("cannot refresh your login")),
        Some(Err(error)) => bail!("your login has ended ({error}); {}", cure()),
        None => bail!("your login has ended; {}", cure()),
    }
}
