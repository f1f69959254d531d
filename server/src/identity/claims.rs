//! From a verified token's claims to a name and grants. A claim is only ever text.

use serde_json::Value;
use sutler_api::{ClaimGrant, Grant, IdentityProvider, ObjectKey, SYSTEM_NAMESPACE, names};

use super::jwt::Rejection;
use crate::{
    core::{access::Actor, objects::Txn},
    support::{
        author::Author,
        error::Result,
        expression::{Expression, Piece, Template, Variables},
    },
};

pub const VARIABLES: &[&str] = &["claims"];
const LONGEST_USERNAME: usize = 512;

pub fn actor(provider: &IdentityProvider, claims: &Value) -> Result<Actor, Rejection> {
    let IdentityProvider { metadata, spec, .. } = provider;
    // Some issuers write it as a string.
    let is_verified = |flag: &Value| flag == true || flag == "true";
    let mut claims = claims.clone();
    if !claims.get("email_verified").is_none_or(is_verified) {
        if spec.username.contains("email") {
            return Err(Rejection::UnverifiedEmail);
        }
        // Anyone can type any address, so no grant may rest on it.
        if let Some(claims) = claims.as_object_mut() {
            claims.remove("email");
        }
    }
    let variables = Variables::default().with("claims", &claims);
    let name = format!(
        "{}:{}",
        metadata.name,
        username(&spec.username, &variables)?
    );
    let grants: Vec<_> = spec
        .grants
        .iter()
        .filter_map(|it| grant(it, &variables))
        .collect();
    if grants.is_empty() {
        return Ok(Actor::stranger(&name, &metadata.uid));
    }
    let mut actor = Actor::with_grants(&name, &metadata.uid, grants);
    actor.author.grants = actor.grants().to_vec();
    Ok(actor)
}

/// `author` with the rights that it had, if it signed in at a provider that is still there.
pub async fn resume_signed_in(txn: &Txn, author: &Author) -> Result<Option<Actor>> {
    let signed_in = (author.name.split_once(':')).filter(|_| !author.uid.is_empty());
    let Some((provider, _)) = signed_in else {
        return Ok(None);
    };
    let provider = (txn.get::<IdentityProvider>(&ObjectKey::server_wide(provider))).await?;
    let own = provider.filter(|it| it.is_live() && it.object.metadata.uid == author.uid);
    Ok(own.map(|_| {
        let mut actor = Actor::with_grants("", "", author.grants.clone());
        actor.author = author.clone();
        actor
    }))
}

fn username(source: &str, variables: &Variables) -> Result<String, Rejection> {
    let value = Expression::compile(source, VARIABLES).and_then(|it| it.evaluate(variables));
    // These would let one name pass for another in a log or on a page.
    let misleads = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{200B}'..='\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2060}'..='\u{2069}' | '\u{FEFF}')
    };
    match value.map_err(|error| Rejection::Username(error.to_string()))? {
        Value::String(name)
            if (1..=LONGEST_USERNAME).contains(&name.len())
                && name.trim() == name
                && !name.contains(misleads) =>
        {
            Ok(name)
        }
        _ => Err(Rejection::Username(format!(
            "it must be visible text of at most {LONGEST_USERNAME} bytes"
        ))),
    }
}

/// Nothing if `when` fails, or if the claims leave one of its lists without a pattern.
fn grant(rule: &ClaimGrant, variables: &Variables) -> Option<Grant> {
    let when = Expression::compile(&rule.when, VARIABLES).ok()?;
    let mut applies = when.holds(variables).ok()?;
    let grant = rule.to_grant(|field, templates| {
        let is_fit = |pattern: &String| match field {
            "namespaces" => {
                pattern != SYSTEM_NAMESPACE && names::is_namespace(&pattern.replace('*', "x"))
            }
            _ => names::is_name(&pattern.replace('*', "x")),
        };
        let rendered = templates.iter().filter_map(|it| patterns(it, variables));
        let fit: Vec<_> = rendered.flatten().filter(is_fit).collect();
        applies &= templates.is_empty() || !fit.is_empty();
        fit
    });
    applies.then_some(grant)
}

/// A template that is one expression may give a list. Only the template's own text can hold a `*`.
fn patterns(source: &str, variables: &Variables) -> Option<Vec<String>> {
    let template = Template::compile(source, VARIABLES).ok()?;
    if let Some(expression) = template.whole_expression() {
        return Some(match expression.evaluate(variables).ok()? {
            Value::Array(items) => items.iter().filter_map(literal).collect(),
            value => vec![literal(&value)?],
        });
    }
    let pieces = template.pieces().iter().map(|piece| match piece {
        Piece::Text(text) => Some((*text).to_owned()),
        Piece::Expression(expression) => literal(&expression.evaluate(variables).ok()?),
    });
    Some(vec![pieces.collect::<Option<String>>()?])
}

/// An empty claim would turn `${claims.team}*` into `*`.
fn literal(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() && !text.contains('*') => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
