//! HTTPS, with a certificate that is read again when its files change.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use parking_lot::RwLock;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use crate::support::{document::read_file, trust::provider};

/// The contents are compared, not the times, which a copy or a swapped link may keep.
const CHECK_EVERY: Duration = Duration::from_secs(1);

type Pems = (String, String);

pub(super) struct Tls {
    certificate_path: PathBuf,
    key_path: PathBuf,
    current: RwLock<TlsAcceptor>,
}

impl Tls {
    pub fn load(certificate_path: &Path, key_path: &Path) -> Result<Arc<Self>> {
        let pems = read(certificate_path, key_path)?;
        let current = RwLock::new(acceptor(&pems)?);
        let tls = Arc::new(Self {
            certificate_path: certificate_path.into(),
            key_path: key_path.into(),
            current,
        });
        let watched = tls.clone();
        std::thread::spawn(move || watched.follow_files(pems));
        Ok(tls)
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.current.read().clone()
    }

    /// A renewal writes two files, so a pair that does not fit yet leaves the old certificate in use.
    fn follow_files(&self, mut seen: Pems) {
        loop {
            std::thread::sleep(CHECK_EVERY);
            let Some(pems) = read(&self.certificate_path, &self.key_path)
                .ok()
                .filter(|pems| *pems != seen)
            else {
                continue;
            };
            match acceptor(&pems) {
                Ok(renewed) => {
                    *self.current.write() = renewed;
                    tracing::info!("serving a renewed certificate");
                }
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "keeping the old certificate")
                }
            }
            seen = pems;
        }
    }
}

fn read(certificate_path: &Path, key_path: &Path) -> Result<Pems> {
    let read = |flag, path: &Path| {
        read_file(path)
            .with_context(|| format!("cannot read {flag} {} as PEM text", path.display()))
    };
    Ok((
        read("--tls-cert", certificate_path)?,
        read("--tls-key", key_path)?,
    ))
}

fn acceptor((certificate, key): &Pems) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_slice_iter(certificate.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok();
    let chain = chain
        .filter(|chain| !chain.is_empty())
        .context("--tls-cert must hold PEM certificates, the server's own first")?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .ok()
        .context("--tls-key must hold a PEM private key with no passphrase")?;
    let mut config = (ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key))
    .context("--tls-cert and --tls-key must belong together")?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
