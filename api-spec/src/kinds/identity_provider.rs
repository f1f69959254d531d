//! IdentityProvider: an OpenID Connect issuer whose tokens the server accepts, and signing in at one.

use serde::{Deserialize, Serialize};
use url::{Host, Url};
use utoipa::ToSchema;

use crate::{
    Column, Faults, Grant, KindInfo, NameRef, Role, Scope, Timestamp, Writers, is_default, names,
};

kind! {
    /// An OpenID Connect issuer. Its JWTs are bearer tokens, and their claims decide the roles.
    IdentityProvider { spec: IdentityProviderSpec, status: IdentityProviderStatus }
    KindInfo {
        kind: "IdentityProvider",
        plural: "identityproviders",
        short_names: &["idp"],
        scope: Scope::Server,
        writers: Writers::Admins,
        has_status: true,
        has_revisions: true,
        columns: &[
            Column { name: "Issuer", pointer: "/spec/issuer" },
        ],
        reasons: IdentityProviderReason::ALL,
    }
}

reasons! {
    /// Why an IdentityProvider's conditions are as they are.
    IdentityProviderReason {
        /// The issuer's discovery document and keys were fetched.
        Discovered,
        /// The issuer could not be reached, or did not answer in time.
        IssuerUnreachable,
        /// The issuer answered, but not with a discovery document and keys that can be used.
        DiscoveryUnusable,
    }
}

/// Whose tokens to accept, and what they may do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IdentityProviderSpec {
    /// Exactly as the tokens' `iss` claim has it. It must be https, or http on loopback.
    #[schema(required = true, examples("https://login.example.com"))]
    pub issuer: String,
    /// A token's `aud` claim must hold one of these.
    #[schema(required = true)]
    pub audiences: Vec<String>,
    /// The OAuth client for `sutler login` and the console. Leave it out for a CI system's issuer.
    #[serde(rename = "clientID", skip_serializing_if = "is_default")]
    pub client_id: Option<String>,
    /// A Secret in `sutler-system` that holds `clientSecret`. It never leaves the server.
    #[serde(skip_serializing_if = "is_default")]
    pub client_secret_ref: Option<NameRef>,
    /// What signing in asks for. Default: `openid`, and those of `email`, `profile`, `groups` and `offline_access` that the issuer lists.
    #[serde(skip_serializing_if = "is_default")]
    pub scopes: Vec<String>,
    /// PEM certificates to trust for this issuer, in place of the system's.
    #[serde(skip_serializing_if = "is_default")]
    pub ca_bundle: Option<String>,
    /// A CEL expression over `claims` that gives the caller's name. Default `claims.sub`.
    pub username: String,
    pub grants: Vec<ClaimGrant>,
}

impl Default for IdentityProviderSpec {
    fn default() -> Self {
        Self {
            issuer: String::new(),
            audiences: Vec::new(),
            client_id: None,
            client_secret_ref: None,
            scopes: Vec::new(),
            ca_bundle: None,
            username: "claims.sub".to_owned(),
            grants: Vec::new(),
        }
    }
}

impl IdentityProviderSpec {
    fn check(&self, faults: &mut Faults) {
        let is_plain = |url: Url| url.query().is_none() && url.fragment().is_none();
        if self.issuer.is_empty() {
            faults.required("spec.issuer", "give the tokens' iss claim");
        } else if !protected_url(&self.issuer).is_some_and(is_plain) {
            faults.invalid(
                "spec.issuer",
                "must be an https URL, or http on loopback, with no password, query or fragment",
            );
        } else if self.issuer.ends_with("/.well-known/openid-configuration") {
            faults.invalid("spec.issuer", "must end before /.well-known");
        }
        if self.audiences.is_empty() {
            faults.required(
                "spec.audiences",
                "list what a token's aud claim may be, such as the client's id",
            );
        }
        for (field, words) in [("audiences", &self.audiences), ("scopes", &self.scopes)] {
            for (index, word) in words.iter().enumerate() {
                if word.trim().is_empty() {
                    faults.invalid(format!("spec.{field}[{index}]"), "must not be empty");
                }
            }
        }
        match (self.client_id.as_deref(), &self.client_secret_ref) {
            (Some(""), _) => faults.invalid("spec.clientID", "must not be empty; leave it out"),
            (None, Some(_)) => faults.required("spec.clientID", "give the client of the secret"),
            (_, Some(secret)) => {
                names::check_name("spec.clientSecretRef.name", &secret.name, faults);
                if !secret.namespace.is_empty() {
                    let cure = "the Secret is always in sutler-system; remove this";
                    faults.invalid("spec.clientSecretRef.namespace", cure);
                }
            }
            (_, None) => {}
        }
    }
}

/// The URL, if nobody on the network can read or change a call to it: https, or http on loopback.
pub fn protected_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_loopback = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    let is_protected = url.scheme() == "https" || url.scheme() == "http" && is_loopback;
    let has_login = !url.username().is_empty() || url.password().is_some();
    (is_protected && !has_login && !text.contains(char::is_whitespace)).then_some(url)
}

/// A role for the tokens whose claims pass a test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimGrant {
    /// A CEL expression over `claims`. Unless it gives true, nothing is granted.
    #[schema(required = true)]
    pub when: String,
    #[schema(required = true)]
    pub role: Option<Role>,
    /// Patterns, which may hold `${…}` over `claims`. What that gives is never a wildcard.
    #[serde(skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
    /// For a consumer: patterns of bindings' names, which may hold `${…}` too.
    #[serde(skip_serializing_if = "is_default")]
    pub bindings: Vec<String>,
}

impl ClaimGrant {
    /// The grant, with each list of templates turned into patterns by `render`, which is also given its field.
    pub fn to_grant(&self, mut render: impl FnMut(&str, &[String]) -> Vec<String>) -> Grant {
        Grant {
            role: self.role,
            namespaces: render("namespaces", &self.namespaces),
            bindings: render("bindings", &self.bindings),
        }
    }
}

status! {
    /// What was last learned from an issuer.
    IdentityProviderStatus {
        /// The ids of the keys whose signatures are accepted. They stay while the issuer is down.
        #[serde(rename = "keyIDs", skip_serializing_if = "is_default")]
        pub key_ids: Vec<String>,
    }
}

/// The providers at which people can sign in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LoginProviderList {
    #[schema(required = true)]
    pub items: Vec<LoginProvider>,
}

/// An IdentityProvider that has a `clientID`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LoginProvider {
    #[schema(required = true)]
    pub name: String,
    #[schema(required = true)]
    pub issuer: String,
}

/// Asks to sign in with a browser.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BrowserLoginRequest {
    /// Where the issuer sends the browser back to. It must be registered there.
    #[serde(rename = "redirectURI")]
    #[schema(required = true)]
    pub redirect_uri: String,
}

/// A sign-in with a browser that has begun. The server remembers none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BrowserLogin {
    /// Where to send the browser.
    #[schema(required = true)]
    pub url: String,
    /// Accept only a redirect that brings this back.
    #[schema(required = true)]
    pub state: String,
    /// The PKCE verifier, to send with the code.
    #[schema(required = true)]
    pub verifier: String,
}

/// A sign-in on another device that has begun.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceLogin {
    /// Where the person goes.
    #[schema(required = true)]
    pub url: String,
    /// What the person enters or compares there.
    #[schema(required = true)]
    pub user_code: String,
    /// What to ask for tokens with.
    #[schema(required = true)]
    pub device_code: String,
    /// The seconds to wait between two such requests.
    #[schema(required = true)]
    pub interval_seconds: u64,
    #[schema(required = true)]
    pub expires_in_seconds: u64,
}

/// Asks for tokens with one of `code`, `deviceCode` and `refreshToken`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LoginTokenRequest {
    /// From the issuer's redirect. It needs `verifier` and `redirectURI`.
    #[serde(skip_serializing_if = "is_default")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub verifier: Option<String>,
    #[serde(rename = "redirectURI", skip_serializing_if = "is_default")]
    pub redirect_uri: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub device_code: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub refresh_token: Option<String>,
}

/// The issuer's tokens. There are none while a sign-in on another device is unfinished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LoginTokens {
    /// The JWT to send as a bearer token.
    #[serde(skip_serializing_if = "is_default")]
    pub token: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub expires_at: Option<Timestamp>,
    /// If there is none, an earlier one stays good.
    #[serde(skip_serializing_if = "is_default")]
    pub refresh_token: Option<String>,
    /// The seconds to add to the wait between requests, when the issuer finds them too frequent.
    #[serde(skip_serializing_if = "is_default")]
    pub slow_down_seconds: u64,
}

/// Asks the issuer to end a refresh token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LogoutRequest {
    #[schema(required = true)]
    pub refresh_token: String,
}
