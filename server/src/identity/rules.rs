//! The admission rules of IdentityProviders.

use async_trait::async_trait;
use sutler_api::{Faults, IdentityProvider};

use super::{claims::VARIABLES, oauth};
use crate::{
    core::admission::{Rules, Write},
    support::{
        certificates,
        error::{Error, Result},
        expression::{Expression, Piece, Template},
    },
};

/// `system:sutler` is the server, and `binding:…` an application.
const RESERVED_NAMES: [&str; 2] = ["system", "binding"];

#[async_trait]
impl Rules for IdentityProvider {
    async fn apply_defaults(write: &mut Write<Self>) -> Result<()> {
        let spec = &mut write.new.object.spec;
        spec.ca_bundle.take_if(|bundle| bundle.trim().is_empty());
        Ok(())
    }

    fn validate(write: &mut Write<Self>) {
        let (Self { metadata, spec, .. }, faults) = (&write.new.object, &mut write.faults);
        if RESERVED_NAMES.contains(&metadata.name.as_str()) {
            faults.invalid(
                "metadata.name",
                "starts the names of Sutler's own callers; choose another",
            );
        }
        certificates::check_bundle("spec.caBundle", spec.ca_bundle.as_deref(), faults);
        let cure = "give a CEL expression such as claims.email";
        check_expression("spec.username", &spec.username, cure, faults);

        for (index, rule) in spec.grants.iter().enumerate() {
            let path = format!("spec.grants[{index}]");
            let cure =
                r#"give a CEL expression over claims, or "true" for every token of the issuer"#;
            check_expression(&format!("{path}.when"), &rule.when, cure, faults);
            // With a word in place of each expression, it must be a sound grant.
            let grant = rule.to_grant(|field, templates| {
                (templates.iter().enumerate())
                    .map(|(index, it)| sample(&format!("{path}.{field}[{index}]"), it, faults))
                    .collect()
            });
            grant.check(&path, faults);
        }
    }

    async fn check_references(write: &mut Write<Self>) -> Result<()> {
        let Self { metadata, spec, .. } = &write.new.object;
        for other in write.txn.all::<Self>().await? {
            let (name, theirs) = (other.name(), &other.object.spec);
            let is_shared = |audience| theirs.audiences.contains(audience);
            if name != metadata.name
                && theirs.issuer == spec.issuer
                && spec.audiences.iter().any(is_shared)
            {
                write.faults.invalid(
                    "spec.audiences",
                    format!("IdentityProvider {name} takes this issuer's tokens for the same audience; add the grants there"),
                );
            }
        }
        // Only a warning, so that the two can be applied in either order.
        match oauth::client_secret(&write.txn, spec).await {
            Err(Error::Refused(refusal)) => write.warnings.push(refusal.message),
            other => drop(other?),
        }
        Ok(())
    }
}

fn check_expression(field: &str, source: &str, cure: &str, faults: &mut Faults) {
    if source.is_empty() {
        faults.required(field, cure);
    } else if let Err(fault) = Expression::compile(source, VARIABLES) {
        faults.invalid(field, fault.to_string());
    }
}

/// A pattern that the template could give.
fn sample(field: &str, source: &str, faults: &mut Faults) -> String {
    const WORD: &str = "x";
    match Template::compile(source, VARIABLES) {
        Ok(template) => (template.pieces().iter())
            .map(|piece| match piece {
                Piece::Text(text) => *text,
                Piece::Expression(_) => WORD,
            })
            .collect(),
        Err(fault) => {
            faults.invalid(field, fault.to_string());
            WORD.to_owned()
        }
    }
}
