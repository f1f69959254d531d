//! Signing in: IdentityProviders, their JWTs as bearer tokens, and the OAuth flows that get people one.

mod authenticator;
mod claims;
mod controller;
mod discovery;
mod issuers;
mod jwt;
mod oauth;
mod record;
mod routes;
mod rules;
mod signatures;

pub use authenticator::JwtAuthenticator;
pub use claims::resume_signed_in;
pub use issuers::Issuers;
use sutler_api::IdentityProvider;

use crate::core::feature::{Feature, Kind};

pub fn feature() -> Feature {
    Feature::default()
        .kind(Kind::<IdentityProvider>::new().controller(|| controller::ProviderController))
        .routes(routes::routes())
        .resident(&[record::PROVIDERS])
        .examples(include_str!("examples.yaml"))
}
