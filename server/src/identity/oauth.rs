//! The OAuth client. It runs here, so that the client's secret and `caBundle` stay on the server, and a
//! page needs no CORS from the issuer.

use std::{sync::Arc, time::Duration};

use axum::http::{self, HeaderValue, Method, header};
use futures_util::future::BoxFuture;
use oauth2::{
    AsyncHttpClient, AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken,
    DeviceAuthorizationUrl, EndpointNotSet, ErrorResponse, ExtraTokenFields, HttpRequest,
    HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken,
    RequestTokenError, Scope, StandardDeviceAuthorizationResponse, StandardRevocableToken,
    StandardTokenResponse, TokenUrl,
    basic::{
        BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
        BasicTokenType,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use sutler_api::{
    BrowserLogin, CauseReason, DeviceLogin, IdentityProviderSpec, ObjectKey, SYSTEM_NAMESPACE,
    Secret,
};
use url::{Url, form_urlencoded};

use super::discovery::{self, Metadata, check_endpoint, quote};
use crate::{
    core::objects::Txn,
    osb::{Outcome, Transport},
    support::error::{Error, Refused, Result},
};

const SECRET_KEY: &str = "clientSecret";
const USUAL_SCOPES: [&str; 4] = ["email", "profile", "groups", "offline_access"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IdToken {
    pub id_token: Option<String>,
}

impl ExtraTokenFields for IdToken {}

pub type Tokens = StandardTokenResponse<IdToken, BasicTokenType>;

type Client = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointNotSet,
>;

pub enum DevicePoll {
    Done(Box<Tokens>),
    Pending { slow_down: Duration },
}

/// One provider's client at its issuer.
pub struct OAuth {
    pub transport: Arc<dyn Transport>,
    pub spec: IdentityProviderSpec,
    pub metadata: Metadata,
    pub client_id: String,
    pub client_secret: Option<String>,
}

pub async fn client_secret(txn: &Txn, spec: &IdentityProviderSpec) -> Result<Option<String>> {
    let Some(name) = spec.client_secret_ref.as_ref().map(|it| &it.name) else {
        return Ok(None);
    };
    let secret = (txn.get::<Secret>(&ObjectKey::new(SYSTEM_NAMESPACE, name))).await?;
    let value =
        secret.and_then(|it| Some(it.object.values.get(SECRET_KEY)?.as_str()?.trim().into()));
    value.map(Some).ok_or_else(|| {
        not_ready(format!(
            "nobody can sign in until the Secret that spec.clientSecretRef names is in {SYSTEM_NAMESPACE} and holds {SECRET_KEY}"
        ))
    })
}

/// Ties an ID token to the sign-in that asked for it, with nothing for the client to keep but the verifier.
pub fn nonce(verifier: &str) -> String {
    hex::encode(Sha256::digest(format!("nonce {verifier}")))
}

pub fn not_ready(message: impl Into<String>) -> Error {
    Error::conflict("", CauseReason::NotReady, message)
}

impl OAuth {
    pub fn begin_in_browser(&self, redirect_uri: &str) -> Result<BrowserLogin> {
        let endpoint = &self.metadata.authorization_endpoint;
        let endpoint = self.endpoint("authorization_endpoint", endpoint)?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state) = (self.client().set_auth_uri(AuthUrl::from_url(endpoint)))
            .set_redirect_uri(redirect_url(redirect_uri)?)
            .authorize_url(CsrfToken::new_random)
            .add_scopes(self.scopes())
            .add_extra_param("nonce", nonce(verifier.secret()))
            .set_pkce_challenge(challenge)
            .url();
        Ok(BrowserLogin {
            url: url.into(),
            state: state.into_secret(),
            verifier: verifier.into_secret(),
        })
    }

    pub async fn begin_on_device(&self) -> Result<DeviceLogin> {
        let endpoint = &self.metadata.device_authorization_endpoint;
        let endpoint = self.endpoint("device_authorization_endpoint", endpoint)?;
        let client = (self.client())
            .set_device_authorization_url(DeviceAuthorizationUrl::from_url(endpoint));
        let request = client.exchange_device_code().add_scopes(self.scopes());
        let begun: StandardDeviceAuthorizationResponse =
            request.request_async(self).await.map_err(refusal)?;
        let complete = begun.verification_uri_complete().map(|it| it.secret());
        Ok(DeviceLogin {
            url: complete.unwrap_or(begun.verification_uri()).clone(),
            user_code: begun.user_code().secret().clone(),
            device_code: begun.device_code().secret().clone(),
            interval_seconds: begun.interval().as_secs(),
            expires_in_seconds: begun.expires_in().as_secs(),
        })
    }

    pub async fn redeem(&self, code: &str, verifier: &str, redirect_uri: &str) -> Result<Tokens> {
        let client = (self.client().set_token_uri(self.token_url()?))
            .set_redirect_uri(redirect_url(redirect_uri)?);
        let request = (client.exchange_code(AuthorizationCode::new(code.to_owned())))
            .set_pkce_verifier(PkceCodeVerifier::new(verifier.to_owned()));
        request.request_async(self).await.map_err(refusal)
    }

    pub async fn refresh(&self, refresh_token: &str) -> Result<Tokens> {
        let client = self.client().set_token_uri(self.token_url()?);
        let refresh_token = RefreshToken::new(refresh_token.to_owned());
        let request = client.exchange_refresh_token(&refresh_token);
        request.request_async(self).await.map_err(refusal)
    }

    /// Asks once. The crate would go on asking, so its first pause is taken as the answer.
    pub async fn poll_device(&self, device_code: &str) -> Result<DevicePoll> {
        let client = self.client().set_token_uri(self.token_url()?);
        let begun: StandardDeviceAuthorizationResponse = serde_json::from_value(json!({
            "device_code": device_code, "user_code": "", "verification_uri": self.spec.issuer,
            "expires_in": 60, "interval": 0,
        }))
        .map_err(Error::internal)?;
        let (pause, mut paused) = tokio::sync::mpsc::unbounded_channel();
        let sleep = move |length| {
            _ = pause.send(length);
            std::future::pending()
        };
        let request = client.exchange_device_access_token(&begun);
        tokio::select! {
            done = request.request_async(self, sleep, None) => {
                Ok(DevicePoll::Done(Box::new(done.map_err(refusal)?)))
            }
            Some(slow_down) = paused.recv() => Ok(DevicePoll::Pending { slow_down }),
        }
    }

    /// The crate's own request refuses an issuer on loopback, and an issuer need not offer this at all.
    pub async fn revoke(&self, refresh_token: &str) -> Result<()> {
        let endpoint = self.endpoint("revocation_endpoint", &self.metadata.revocation_endpoint)?;
        let mut request = http::Request::post(endpoint.as_str())
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form = vec![
            ("token", refresh_token),
            ("token_type_hint", "refresh_token"),
        ];
        match (&self.client_secret, self.auth_type()) {
            (Some(secret), AuthType::BasicAuth) => {
                request = request.header(header::AUTHORIZATION, basic(&self.client_id, secret));
            }
            (secret, _) => {
                form.push(("client_id", &self.client_id));
                form.extend(secret.as_deref().map(|secret| ("client_secret", secret)));
            }
        }
        let body = (form_urlencoded::Serializer::new(String::new()).extend_pairs(form)).finish();
        let request = request.body(body.into_bytes()).map_err(Error::internal)?;
        match self.call(request).await?.status() {
            status if status.is_success() => Ok(()),
            status => Err(Error::refused(
                Refused::Forbidden,
                format!("the issuer answered {status}"),
            )),
        }
    }

    fn client(&self) -> Client {
        let client =
            Client::new(ClientId::new(self.client_id.clone())).set_auth_type(self.auth_type());
        match &self.client_secret {
            Some(secret) => client.set_client_secret(ClientSecret::new(secret.clone())),
            None => client,
        }
    }

    fn auth_type(&self) -> AuthType {
        match &self.metadata.token_endpoint_auth_methods_supported {
            Some(methods) if !methods.iter().any(|it| it == "client_secret_basic") => {
                AuthType::RequestBody
            }
            _ => AuthType::BasicAuth,
        }
    }

    fn scopes(&self) -> Vec<Scope> {
        let listed = self.metadata.scopes_supported.iter().flatten();
        let wanted: Vec<_> = match self.spec.scopes.as_slice() {
            [] => (listed.filter(|it| USUAL_SCOPES.contains(&it.as_str()))).collect(),
            given => given.iter().filter(|it| *it != "openid").collect(),
        };
        let scopes = ["openid".to_owned()].into_iter();
        (scopes.chain(wanted.into_iter().cloned()).map(Scope::new)).collect()
    }

    fn token_url(&self) -> Result<TokenUrl> {
        let endpoint = self.endpoint("token_endpoint", &self.metadata.token_endpoint);
        endpoint.map(TokenUrl::from_url)
    }

    fn endpoint(&self, name: &str, url: &Option<String>) -> Result<Url> {
        let missing = || not_ready(format!("the issuer does not offer this: it has no {name}"));
        let url = url.as_deref().ok_or_else(missing)?;
        check_endpoint(&self.spec, name, url).map_err(not_ready)?;
        Url::parse(url).map_err(Error::internal)
    }
}

impl<'c> AsyncHttpClient<'c> for OAuth {
    type Error = Error;
    type Future = BoxFuture<'c, Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        let (parts, body) = request.into_parts();
        let mut request = discovery::request(&self.spec, Method::POST, &parts.uri.to_string());
        (request.headers, request.body) = (parts.headers, Some(body.into()));
        Box::pin(async move {
            let answer = match self.transport.send(request).await {
                Outcome::Answer(answer) => answer,
                Outcome::NotReached(why) | Outcome::NoAnswer(why) => return Err(unavailable(&why)),
            };
            if answer.status >= 500 || answer.status == 429 {
                return Err(unavailable(&format!("it answered {}", answer.status)));
            }
            let mut body = answer.body.map_err(|why| unavailable(&why))?;
            // A refusal is quoted to a caller who has no token.
            let secret = self.client_secret.as_deref().filter(|it| !it.is_empty());
            if let Some(secret) = secret.filter(|_| answer.status != 200) {
                body = (String::from_utf8_lossy(&body).replace(secret, "[redacted]")).into();
            }
            (http::Response::builder().status(answer.status))
                .body(body.into())
                .map_err(Error::internal)
        })
    }
}

fn basic(client_id: &str, secret: &str) -> HeaderValue {
    use base64::{Engine, engine::general_purpose::STANDARD};
    let [id, secret] = [client_id, secret]
        .map(|it| String::from_iter(form_urlencoded::byte_serialize(it.as_bytes())));
    let value = format!("Basic {}", STANDARD.encode(format!("{id}:{secret}")));
    HeaderValue::try_from(value).expect("Base64 is fit for a header")
}

fn redirect_url(text: &str) -> Result<RedirectUrl> {
    RedirectUrl::new(text.to_owned()).map_err(|_| {
        let cure = "must be a URL";
        Error::because(Refused::Invalid, "redirectURI", CauseReason::Invalid, cure)
    })
}

fn unavailable(why: &str) -> Error {
    Error::refused(
        Refused::Unavailable,
        format!("the issuer is not available: {why}"),
    )
}

/// No reply's body is quoted, since it may hold a token.
fn refusal<T: ErrorResponse>(error: RequestTokenError<Error, T>) -> Error {
    let why = match error {
        RequestTokenError::Request(error) => return error,
        RequestTokenError::ServerResponse(refusal) => quote(&refusal.to_string()),
        _ => "its reply holds neither tokens nor an OAuth error".to_owned(),
    };
    Error::refused(Refused::Forbidden, format!("the issuer refused: {why}"))
}
