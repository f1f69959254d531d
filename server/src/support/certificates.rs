//! Reads a PEM bundle, the same way for admission and for the connection that uses it.

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use sutler_api::Faults;

/// Checks a field that may hold a bundle.
pub fn check_bundle(field: &str, pem: Option<&str>, faults: &mut Faults) {
    if let Some(Err(why)) = pem.map(parse_bundle) {
        let fault = format!("{why}; give the PEM text of the certificates to trust");
        faults.invalid(field, fault);
    }
}

/// The certificates of a bundle: at least one, and all fit to be trusted.
pub fn parse_bundle(pem: &str) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    if pem.contains("PRIVATE KEY-----") {
        return Err("it holds a private key");
    }
    // A byte-order mark would hide the certificate that follows it.
    let pem = pem.replace('\u{FEFF}', "");
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|_| "it is not valid PEM")?;
    match RootCertStore::empty().add_parsable_certificates(certificates.iter().cloned()) {
        (0, 0) => Err("it holds no certificate"),
        (_, 0) => Ok(certificates),
        _ => Err("it holds a damaged certificate"),
    }
}
