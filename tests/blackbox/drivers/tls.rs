//! Certificates for a managed server, and the check that a driver verifies them.

use std::{fs, path::Path};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};

use super::{
    fixture::Fixture,
    setup::{BROKER, Setup, messages},
};

/// Its certificate, and what signs with it.
pub fn authority() -> (String, Issuer<'static, KeyPair>) {
    let (mut parameters, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    // Python refuses an authority without this, and a certificate that does not name its authority's key.
    parameters.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
    (parameters.distinguished_name).push(DnType::CommonName, "authority");
    let pem = parameters.self_signed(&key).unwrap().pem();
    (pem, Issuer::new(parameters, key))
}

/// Writes `server.crt` and `server.key` for `localhost`, and gives their authority's certificate.
pub fn write_certificate(folder: &Path) -> String {
    let ((bundle, issuer), key) = (authority(), KeyPair::generate().unwrap());
    let mut parameters = CertificateParams::new(["localhost".to_owned()]).unwrap();
    parameters.use_authority_key_identifier_extension = true;
    let certificate = parameters.signed_by(&key, &issuer).unwrap();
    fs::write(folder.join("server.crt"), certificate.pem()).unwrap();
    fs::write(folder.join("server.key"), key.serialize_pem()).unwrap();
    bundle
}

/// Another authority and another host are refused. It leaves the Broker ready, at `localhost` with `bundle`.
pub async fn assert_verified<F: Fixture>(setup: &Setup<F>, scheme: &str, port: u16, bundle: &str) {
    let at = |host: &str, bundle: &str| {
        let url = format!("{scheme}://{host}:{port}");
        json!({"url": url, "caBundle": bundle, "driver": {"publicHost": null}})
    };
    for spec in [at("localhost", &authority().0), at("127.0.0.1", bundle)] {
        let generation = setup.sutler.edit(BROKER, spec).await["metadata"]["generation"].clone();
        let is_refused = |it: &Value| {
            it["status"]["observedGeneration"] == generation && messages(it).contains("certificate")
        };
        setup.sutler.until(BROKER, is_refused).await;
    }
    setup.sutler.edit(BROKER, at("localhost", bundle)).await;
    setup.sutler.ready(BROKER).await;
}
