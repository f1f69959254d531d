//! `sslmode` and `sslrootcert` with the meanings that libpq gives them.

use std::{path::PathBuf, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

#[derive(Clone)]
pub(super) struct Tls {
    /// Tried in turn, until one connects.
    pub attempts: &'static [SslMode],
    pub connector: MakeRustlsConnect,
}

impl Tls {
    pub fn new(mode: Option<&str>, root_file: Option<&str>) -> Result<Self> {
        let system = root_file == Some("system");
        let mode = mode.unwrap_or(if system { "verify-full" } else { "prefer" });
        let attempts: &[SslMode] = match mode {
            "disable" => &[SslMode::Disable],
            "allow" => &[SslMode::Disable, SslMode::Require],
            "prefer" => &[SslMode::Prefer, SslMode::Disable],
            "require" | "verify-ca" | "verify-full" => &[SslMode::Require],
            _ => {
                return Err(refuse(
                    "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
                ));
            }
        };
        if system && mode != "verify-full" {
            return Err(refuse("sslrootcert=system needs sslmode=verify-full"));
        }
        let certificates = match root_file.map(PathBuf::from).or_else(default_root_file) {
            _ if system => Some(rustls_native_certs::load_native_certs().certs),
            Some(path) if mode != "disable" => Some(read_certificates(path)?),
            None if mode.starts_with("verify") => {
                return Err(refuse(&format!(
                    "sslmode={mode} needs sslrootcert=FILE, or sslrootcert=system"
                )));
            }
            _ => None,
        };
        #[allow(
            deprecated,
            reason = "ring builds with no cmake; it only lacks post-quantum key exchange"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let verifier = Verifier {
            trust: certificates.map(Trust::new),
            check_name: mode == "verify-full",
            algorithms: provider.signature_verification_algorithms,
        };
        let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| refuse(&error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Self {
            attempts,
            connector: MakeRustlsConnect::new(config),
        })
    }
}

fn refuse(problem: &str) -> Error {
    Error::Open(format!("in the PostgreSQL URL, {problem}"))
}

fn default_root_file() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".postgresql/root.crt")).filter(|path| path.exists())
}

fn read_certificates(path: PathBuf) -> Result<Vec<CertificateDer<'static>>> {
    let problem = match CertificateDer::pem_file_iter(&path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
    {
        Ok(certificates) if !certificates.is_empty() => return Ok(certificates),
        Ok(_) => "it holds no PEM certificate".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(refuse(&format!(
        "sslrootcert {} cannot be used: {problem}",
        path.display()
    )))
}

#[derive(Debug)]
struct Trust {
    roots: RootCertStore,
    /// A self-signed server certificate is trusted by being one of these.
    certificates: Vec<CertificateDer<'static>>,
}

impl Trust {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Self {
            roots,
            certificates,
        }
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` encrypts without asking who the server is, as `sslmode=require` does.
    trust: Option<Trust>,
    check_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(trust) = &self.trust {
            let parsed = ParsedCertificate::try_from(certificate)?;
            if !trust.certificates.contains(certificate) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &trust.roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.check_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
