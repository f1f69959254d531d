//! `sslmode` and the other TLS parameters, with the meanings that libpq gives them.

use std::sync::Arc;

use rustls::{
    ClientConfig, SupportedProtocolVersion,
    version::{TLS12, TLS13},
};
use tokio_postgres::config::SslMode as Attempt;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    InvalidSetting,
    certificates::{Roots, Verifier},
    invalid,
    url::Parameters,
};

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl SslMode {
    const NAMES: [(&str, Self); 6] = [
        ("disable", Self::Disable),
        ("allow", Self::Allow),
        ("prefer", Self::Prefer),
        ("require", Self::Require),
        ("verify-ca", Self::VerifyCa),
        ("verify-full", Self::VerifyFull),
    ];

    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// How to connect, and how to try again if that is refused.
    pub(super) fn attempts(self) -> (Attempt, Option<Attempt>) {
        match self {
            Self::Disable => (Attempt::Disable, None),
            Self::Allow => (Attempt::Disable, Some(Attempt::Require)),
            Self::Prefer => (Attempt::Prefer, Some(Attempt::Disable)),
            Self::Require | Self::VerifyCa | Self::VerifyFull => (Attempt::Require, None),
        }
    }
}

#[derive(Clone)]
pub(super) struct Tls {
    pub mode: SslMode,
    roots: Option<Arc<Roots>>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_host_name: bool,
}

impl Tls {
    /// `system_roots` is given for `sslrootcert=system`.
    pub fn read(
        parameters: &mut Parameters,
        system_roots: Option<Roots>,
    ) -> Result<Self, InvalidSetting> {
        let mode = match (
            parameters.choice("sslmode", &SslMode::NAMES)?,
            &system_roots,
        ) {
            (mode, None) => mode.unwrap_or(SslMode::Prefer),
            (None | Some(SslMode::VerifyFull), Some(_)) => SslMode::VerifyFull,
            (Some(_), Some(_)) => return invalid("sslrootcert=system needs sslmode=verify-full"),
        };
        let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        let lowest = parameters.choice("ssl_min_protocol_version", &minors)?;
        let highest = parameters.choice("ssl_max_protocol_version", &minors[2..])?;
        if lowest > highest.or(Some(3)) {
            return invalid("ssl_min_protocol_version is above ssl_max_protocol_version");
        }
        let allowed = lowest.unwrap_or(0)..=highest.unwrap_or(3);
        let versions = [(3, &TLS13), (2, &TLS12)].into_iter();
        Ok(Self {
            mode,
            roots: system_roots.map(Arc::new),
            versions: versions
                .filter_map(|(minor, version)| allowed.contains(&minor).then_some(version))
                .collect(),
            sends_host_name: parameters.number::<i32>("sslsni")? != Some(0),
        })
    }

    pub fn trust(&mut self, roots: Roots) {
        self.roots = Some(Arc::new(roots));
    }

    pub fn check_roots(&self) -> Result<(), InvalidSetting> {
        if self.roots.is_none() && self.mode >= SslMode::VerifyCa {
            return invalid(format!(
                "sslmode={} needs root certificates: give the authority's own, or sslrootcert=system",
                self.mode.as_str()
            ));
        }
        Ok(())
    }

    pub fn connector(&self) -> Result<MakeRustlsConnect, InvalidSetting> {
        self.check_roots()?;
        #[allow(
            deprecated,
            reason = "ring builds with no cmake; it only lacks post-quantum key exchange"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let verifier = Verifier {
            roots: self.roots.clone(),
            checks_name: self.mode == SslMode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_protocol_versions(&self.versions)
            .or_else(|error| invalid(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        config.enable_sni = self.sends_host_name;
        Ok(MakeRustlsConnect::new(config))
    }
}
