//! The routes that get a person a token. They need none, and the server keeps nothing between them.

use std::sync::Arc;

use axum::{http::StatusCode, response::Response};
use oauth2::TokenResponse;
use serde_json::Value;
use sutler_api::{
    BrowserLogin, BrowserLoginRequest, CauseReason, DeviceLogin, IdentityProvider, LoginProvider,
    LoginProviderList, LoginTokenRequest, LoginTokens, LogoutRequest, Status,
};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    issuers::{Issuers, LoginCall, Source},
    oauth::{self, DevicePoll, OAuth, Tokens},
};
use crate::{
    core::http::{
        App, PublicCall, reply,
        route::{Route, api_path},
    },
    support::error::{Error, Refused, Result},
};

pub fn routes() -> Vec<Route> {
    let step = |name: &str| api_path(&format!("login/{{name}}/{name}"));
    let steps = [
        Route::public_post(&step("browser"), "beginBrowserLogin", begin_in_browser)
            .described(
                "Begin signing in with a browser",
                "Needs no token. Gives the issuer's address for the authorization code flow with PKCE.",
            )
            .takes::<BrowserLoginRequest>()
            .gives::<BrowserLogin>(200, "Where to send the browser."),
        Route::public_post(&step("device"), "beginDeviceLogin", begin_on_device)
            .described(
                "Begin signing in on another device",
                "Needs no token. Starts the issuer's device flow.",
            )
            .gives::<DeviceLogin>(200, "What to show the person."),
        Route::public_post(&step("token"), "getLoginTokens", tokens)
            .described(
                "Finish signing in, or refresh a token",
                "Needs no token. Of the issuer's ID token and access token, it gives the first that this server accepts.",
            )
            .takes::<LoginTokenRequest>()
            .gives::<LoginTokens>(200, "The tokens.")
            .gives::<LoginTokens>(202, "The person has not finished on the other device."),
        Route::public_post(&step("logout"), "logOut", log_out)
            .described(
                "Have the issuer end a refresh token",
                "Needs no token. A JWT that was already issued works until it expires.",
            )
            .takes::<LogoutRequest>()
            .gives_nothing(204, "The issuer has ended it."),
    ];
    let with_refusals = |route: Route| {
        (route.revealing_secrets())
            .gives::<Status>(403, "The issuer refused, or its token is not accepted.")
            .gives::<Status>(404, "No IdentityProvider of that name has a `clientID`.")
            .gives::<Status>(409, "The provider or its issuer is not set up for this.")
    };
    let list = Route::public(&api_path("login"), "listLoginProviders", providers)
        .described("List where people can sign in", "Needs no token.")
        .gives::<LoginProviderList>(200, "The IdentityProviders that have a `clientID`.");
    steps.map(with_refusals).into_iter().chain([list]).collect()
}

async fn providers(app: Arc<App>) -> Result<Response> {
    let all = app.registry.view().await?.all::<IdentityProvider>().await?;
    let items = (all.iter())
        .filter(|it| it.is_live() && it.object.spec.client_id.is_some())
        .map(|it| LoginProvider {
            name: it.name().to_owned(),
            issuer: it.object.spec.issuer.clone(),
        })
        .collect();
    reply::json(StatusCode::OK, &LoginProviderList { items })
}

async fn begin_in_browser(call: PublicCall) -> Result<Response> {
    let request: BrowserLoginRequest = call.request()?;
    let (oauth, _permit) = client(&call, None).await?;
    reply::json(
        StatusCode::OK,
        &oauth.begin_in_browser(&request.redirect_uri)?,
    )
}

async fn begin_on_device(call: PublicCall) -> Result<Response> {
    let (oauth, _permit) = client(&call, Some(LoginCall::DeviceCode)).await?;
    reply::json(StatusCode::OK, &oauth.begin_on_device().await?)
}

async fn log_out(call: PublicCall) -> Result<Response> {
    let request: LogoutRequest = call.request()?;
    let (oauth, _permit) = client(&call, Some(LoginCall::Logout)).await?;
    oauth.revoke(&request.refresh_token).await?;
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    Ok(response)
}

async fn tokens(call: PublicCall) -> Result<Response> {
    let request: LoginTokenRequest = call.request()?;
    let (oauth, _permit) = client(&call, Some(LoginCall::Tokens)).await?;
    let code = (request.code.as_ref()).zip(request.verifier.as_ref().zip(request.redirect_uri));
    let issued = match (code, &request.device_code, &request.refresh_token) {
        (Some((code, (verifier, redirect_uri))), None, None) => {
            let issued = oauth.redeem(code, verifier, &redirect_uri).await?;
            check_nonce(&issued, verifier)?;
            issued
        }
        (None, Some(device_code), None) => match oauth.poll_device(device_code).await? {
            DevicePoll::Done(issued) => *issued,
            DevicePoll::Pending { slow_down } => {
                let pending = LoginTokens {
                    slow_down_seconds: slow_down.as_secs(),
                    ..LoginTokens::default()
                };
                return reply::json(StatusCode::ACCEPTED, &pending);
            }
        },
        (None, None, Some(refresh_token)) => oauth.refresh(refresh_token).await?,
        _ => {
            let cure = "give code with verifier and redirectURI, or deviceCode, or refreshToken";
            let reason = CauseReason::Required;
            return Err(Error::because(Refused::Invalid, "", reason, cure));
        }
    };
    reply::json(StatusCode::OK, &choose_bearer(&call, &issued).await?)
}

/// The claims are only compared here. They are believed once the token has passed every check.
fn check_nonce(issued: &Tokens, verifier: &str) -> Result<()> {
    let id_token = issued.extra_fields().id_token.as_ref();
    let claims = id_token.and_then(|it| jsonwebtoken::dangerous::insecure_decode_claims(it).ok());
    if claims.is_some_and(|claims: Value| claims["nonce"] != oauth::nonce(verifier)) {
        let message = "the issuer's ID token is for another sign-in; start again";
        return Err(Error::refused(Refused::Forbidden, message));
    }
    Ok(())
}

/// Some issuers give no ID token on a refresh, and some put the audience only in the access token.
async fn choose_bearer(call: &PublicCall, issued: &Tokens) -> Result<LoginTokens> {
    let id_token = issued.extra_fields().id_token.as_ref();
    let candidates = [
        ("ID token", id_token),
        ("access token", Some(issued.access_token().secret())),
    ];
    let (issuers, mut reasons) = (call.app.shared::<Issuers>()?, Vec::new());
    for (name, token) in candidates {
        let Some(token) = token else { continue };
        match issuers
            .check(&call.app.registry, token, Source::Issuer)
            .await
        {
            Ok(accepted) => {
                call.name_caller(accepted.actor.name());
                return Ok(LoginTokens {
                    token: Some(token.clone()),
                    expires_at: Some(accepted.expires_at),
                    refresh_token: issued.refresh_token().map(|it| it.secret().clone()),
                    slow_down_seconds: 0,
                });
            }
            Err(Error::Refused(refusal)) => reasons.push(format!("{name}: {}", refusal.message)),
            Err(error) => return Err(error),
        }
    }
    let message = format!(
        "the issuer's tokens are not accepted. {}",
        reasons.join(". ")
    );
    Err(Error::refused(Refused::Forbidden, message))
}

/// A client of the provider's issuer, with leave to call it if there is a `purpose` for that.
async fn client(
    call: &PublicCall,
    purpose: Option<LoginCall>,
) -> Result<(OAuth, Option<OwnedSemaphorePermit>)> {
    let issuers = call.app.shared::<Issuers>()?;
    let view = call.app.registry.view().await?;
    let provider = view.get::<IdentityProvider>(&call.key).await?;
    let found = (provider.as_ref().filter(|it| it.is_live()))
        .and_then(|it| Some((it, it.object.spec.client_id.clone()?)));
    let (provider, client_id) = found.ok_or_else(|| {
        let message = format!("no IdentityProvider \"{}\" has a clientID", call.key);
        Error::refused(Refused::NotFound, message)
    })?;
    let discovered = provider.discovered().ok_or_else(|| {
        oauth::not_ready("the issuer has not answered yet; an admin can read why in the IdentityProvider's status")
    })?;
    let permit = purpose.map(|it| issuers.permit(provider, it)).transpose()?;
    let oauth = OAuth {
        transport: issuers.transport.clone(),
        spec: provider.object.spec.clone(),
        metadata: discovered.metadata.clone(),
        client_id,
        client_secret: oauth::client_secret(&view, &provider.object.spec).await?,
    };
    Ok((oauth, permit))
}
