//! What is checked alike in the Brokers of drivers whose URL names one host.

use sutler_api::{BrokerSpec, Faults};
use url::Url;

use super::driver::Failure;

/// A field of a Broker, and what is wrong with it. It quotes no value, since that may be a password.
pub struct WrongField(pub &'static str, pub String);

impl From<WrongField> for Failure {
    fn from(WrongField(field, fault): WrongField) -> Self {
        Self::Refused(format!("{field} {fault}"))
    }
}

/// `spec.url`, with no parameter in its query but `parameters`.
pub fn server_url(
    spec: &BrokerSpec,
    example: &str,
    parameters: &[&str],
) -> Result<Url, WrongField> {
    let in_url = |fault| WrongField("spec.url", fault);
    let url = (Url::parse(&spec.url).ok())
        .filter(|url| url.fragment().is_none() && url.port() != Some(0))
        .filter(|url| url.host_str().is_some_and(|it| !it.contains(['%', ','])))
        .ok_or_else(|| in_url(format!("must name one host, as in {example}")))?;
    for (name, _) in url.query_pairs() {
        let cure = match &*name {
            name if parameters.contains(&name) => continue,
            "password" => "put it in a Secret and name that in spec.auth".to_owned(),
            _ if parameters.is_empty() => "it takes no parameters".to_owned(),
            _ => format!("it takes only {}", parameters.join(", ")),
        };
        return Err(in_url(format!("must not have {name:?}; {cure}")));
    }
    Ok(url)
}

/// As a resolver takes it: an IPv6 address has no brackets.
pub fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

/// Adds the fault of the address, if any, and that of a Broker with no login.
pub fn check(spec: &BrokerSpec, address: Option<WrongField>, faults: &mut Faults) {
    if let Some(WrongField(field, fault)) = address {
        faults.invalid(field, fault);
    }
    if spec.auth.is_none() {
        faults.required(
            "spec.auth",
            "name the Secret with the admin's username and password",
        );
    }
}
