//! Which certificates a broker may present.
//!
//! `openssl req -x509` marks a self-signed certificate as an authority, and webpki refuses an
//! authority as a server's own certificate. Brokers often have one, so it is accepted when the
//! bundle holds that very certificate.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use crate::support::certificates;

/// The process's cryptography, installed if nothing has been yet.
pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring builds without cmake")]
    let ring = rustls::crypto::ring::default_provider();
    // Fails only if one is installed already.
    let _ = ring.clone().install_default();
    Arc::new(ring)
}

/// The system's authorities, without any that cannot be read.
pub fn system_authorities() -> Vec<CertificateDer<'static>> {
    let mut certificates = rustls_native_certs::load_native_certs().certs;
    certificates.retain(|it| RootCertStore::empty().add(it.clone()).is_ok());
    certificates
}

/// Trusts the certificates of a PEM bundle, and no others.
pub fn config(bundle: &str, provider: Arc<CryptoProvider>) -> Result<ClientConfig, String> {
    let unusable = |error: &dyn std::fmt::Display| format!("the CA bundle is unusable: {error}");
    let listed = certificates::parse_bundle(bundle).map_err(|error| unusable(&error))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(listed.iter().cloned());
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
        .build()
        .map_err(|error| unusable(&error))?;
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable(&error))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(BundleVerifier { chains, listed }))
        .with_no_client_auth())
}

#[derive(Debug)]
struct BundleVerifier {
    chains: Arc<WebPkiServerVerifier>,
    listed: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for BundleVerifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match (self.chains).verify_server_cert(presented, intermediates, name, ocsp, now) {
            // The dates are checked before the mark of an authority, and have errors of their own.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if self.listed.contains(presented) =>
            {
                verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains
            .verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains
            .verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
