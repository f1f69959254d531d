//! Checks a server's certificate as libpq does.
//!
//! rustls refuses X.509 version 1 and never reads a name from the subject. But the commands in
//! PostgreSQL's own manual make just such certificates, so those two cases are handled here.

use std::{path::Path, sync::Arc};

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key},
    pki_types::{
        CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
        UnixTime, pem::PemObject,
    },
    server::ParsedCertificate,
};
use x509_cert::{
    Certificate, Version,
    der::{
        Decode, Encode, EncodeValue,
        oid::{AssociatedOid, db::rfc4519::COMMON_NAME},
    },
    ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName},
};

use super::{InvalidSetting, invalid};

/// Bounds the search through the certificates that a server sends.
const MOST_INTERMEDIATES: usize = 4;

#[derive(Debug)]
pub(super) struct Roots {
    anchors: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
    /// Public authorities issue neither of the two older forms, so they get no allowance.
    is_private: bool,
}

impl Roots {
    pub fn system() -> Self {
        Self::new(rustls_native_certs::load_native_certs().certs, false)
    }

    pub fn from_file(path: &Path) -> Result<Self, InvalidSetting> {
        (std::fs::read(path).or_else(|error| invalid(error.to_string())))
            .and_then(|pem| Self::from_pem(&pem))
            .or_else(|why| {
                invalid(format!(
                    "sslrootcert {} cannot be used: {why}",
                    path.display()
                ))
            })
    }

    pub fn from_pem(pem: &[u8]) -> Result<Self, InvalidSetting> {
        // Files joined with `cat` keep their byte-order marks.
        let pem = encoding_rs::UTF_8.decode(pem).0.replace('\u{FEFF}', "");
        match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if !certificates.is_empty() => Ok(Self::new(certificates, true)),
            Ok(_) => invalid("it holds no PEM certificate"),
            Err(error) => invalid(format!("it is not PEM: {error}")),
        }
    }

    fn new(certificates: Vec<CertificateDer<'static>>, is_private: bool) -> Self {
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(certificates.iter().cloned());
        Self {
            anchors,
            certificates,
            is_private,
        }
    }
}

#[derive(Debug)]
pub(super) struct Verifier {
    /// `None` encrypts without asking who the server is, as `sslmode=require` does.
    pub roots: Option<Arc<Roots>>,
    pub checks_name: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Walks up from a version 1 certificate until one is signed by a root.
    fn verify_version_1(
        &self,
        leaf: &Certificate,
        intermediates: &[CertificateDer<'_>],
        roots: &Roots,
        now: UnixTime,
    ) -> Result<(), Error> {
        let sent = roots.certificates.len() + intermediates.len();
        let (roots, intermediates) = (decode_all(&roots.certificates), decode_all(intermediates));
        // `sslmode=prefer` gives up TLS for an unknown issuer, so one that only cannot be checked here is another error.
        let is_unknown = |subject: &Certificate| {
            let mut known = roots.iter().chain(&intermediates);
            roots.len() + intermediates.len() == sent
                && known.all(|it| it.tbs_certificate.subject != subject.tbs_certificate.issuer)
        };
        let mut current = leaf;
        for below in 0..=MOST_INTERMEDIATES {
            check_dates(current, now)?;
            let is_issuer = |issuer: &&Certificate| self.has_signed(issuer, current) == Some(true);
            let (issuer, is_root) = match roots.iter().find(is_issuer) {
                Some(root) => (root, true),
                None => match intermediates.iter().find(is_issuer) {
                    Some(intermediate) => (intermediate, false),
                    None if is_unknown(current) => {
                        return Err(CertificateError::UnknownIssuer.into());
                    }
                    None => break,
                },
            };
            if may_issue(issuer, below, is_root) != Some(true) {
                return Err(CertificateError::UnhandledCriticalExtension.into());
            }
            if is_root {
                return check_dates(issuer, now);
            }
            current = issuer;
        }
        Err(CertificateError::BadSignature.into())
    }

    fn has_signed(&self, issuer: &Certificate, subject: &Certificate) -> Option<bool> {
        let (issuer, signed) = (&issuer.tbs_certificate, &subject.tbs_certificate);
        if issuer.subject != signed.issuer {
            return Some(false);
        }
        let mut used = Vec::new();
        signed.signature.encode_value(&mut used).ok()?;
        let algorithms = self.algorithms.all.iter();
        Some(is_signature(
            algorithms.filter(|algorithm| *algorithm.signature_alg_id() == *used),
            &issuer.subject_public_key_info.to_der().ok()?.into(),
            &signed.to_der().ok()?,
            subject.signature.as_bytes()?,
        ))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let decoded = (Certificate::from_der(certificate).ok()).filter(|_| roots.is_private);
        match &decoded {
            // A self-signed certificate is trusted by being one of the roots.
            _ if roots.certificates.contains(certificate) => {}
            Some(leaf) if leaf.tbs_certificate.version == Version::V1 => {
                self.verify_version_1(leaf, intermediates, roots, now)?;
            }
            _ => verify_server_cert_signed_by_trust_anchor(
                &ParsedCertificate::try_from(certificate)?,
                &roots.anchors,
                intermediates,
                now,
                self.algorithms.all,
            )?,
        }
        match &decoded {
            _ if !self.checks_name => {}
            Some(leaf) if !has_extension::<SubjectAltName>(leaf) => check_common_name(leaf, name)?,
            _ => verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = (self.algorithms.mapping.iter())
            .filter(|(scheme, _)| *scheme == signed.scheme)
            .flat_map(|(_, algorithms)| *algorithms);
        is_signature(
            algorithms,
            &public_key(certificate)?,
            message,
            signed.signature(),
        )
        .then(HandshakeSignatureValid::assertion)
        .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn decode_all(certificates: &[CertificateDer<'_>]) -> Vec<Certificate> {
    (certificates.iter())
        .filter_map(|certificate| Certificate::from_der(certificate).ok())
        .collect()
}

fn public_key(certificate: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    match ParsedCertificate::try_from(certificate) {
        Ok(parsed) => Ok(parsed.subject_public_key_info()),
        Err(error) => Certificate::from_der(certificate)
            .and_then(|decoded| decoded.tbs_certificate.subject_public_key_info.to_der())
            .map(Into::into)
            .map_err(|_| error),
    }
}

fn is_signature<'a>(
    mut algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
    key: &SubjectPublicKeyInfoDer<'_>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    webpki::RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
    })
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), Error> {
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet.into())
    } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired.into())
    } else {
        Ok(())
    }
}

fn has_extension<T: AssociatedOid>(certificate: &Certificate) -> bool {
    let mut extensions = certificate.tbs_certificate.extensions.iter().flatten();
    extensions.any(|extension| extension.extn_id == T::OID)
}

/// Whether it is an authority with `below` others under it, and has no limit that goes unchecked here.
fn may_issue(certificate: &Certificate, below: usize, is_root: bool) -> Option<bool> {
    use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;

    let fields = &certificate.tbs_certificate;
    let is_authority = (fields.get::<BasicConstraints>().ok()?).map_or(is_root, |(_, it)| {
        it.ca && (it.path_len_constraint).is_none_or(|most| below <= most.into())
    });
    let signs = (fields.get::<KeyUsage>().ok()?).is_none_or(|(_, usage)| usage.key_cert_sign());
    let is_for_servers = (fields.get::<ExtendedKeyUsage>().ok()?)
        .is_none_or(|(_, usage)| usage.0.contains(&ID_KP_SERVER_AUTH));
    let checked = [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID];
    let has_other_limit = has_extension::<NameConstraints>(certificate)
        || (fields.extensions.iter().flatten())
            .any(|extension| extension.critical && !checked.contains(&extension.extn_id));
    Some(is_authority && signs && is_for_servers && !has_other_limit)
}

/// A leading `*` stands for one label.
fn check_common_name(certificate: &Certificate, host: &ServerName<'_>) -> Result<(), Error> {
    let subject = &certificate.tbs_certificate.subject;
    let name = (subject.0.iter().flat_map(|part| part.0.iter()))
        .find(|attribute| attribute.oid == COMMON_NAME)
        .map_or(&[][..], |attribute| attribute.value.value());
    let text = host.to_str();
    let matches = match (name.strip_prefix(b"*."), host) {
        (Some(domain), ServerName::DnsName(_)) => (text.split_once('.'))
            .is_some_and(|(_, parent)| parent.as_bytes().eq_ignore_ascii_case(domain)),
        _ => text.as_bytes().eq_ignore_ascii_case(name),
    };
    let mismatch = || CertificateError::NotValidForNameContext {
        expected: host.to_owned(),
        presented: vec![String::from_utf8_lossy(name).into_owned()],
    };
    matches.then_some(()).ok_or_else(|| mismatch().into())
}
