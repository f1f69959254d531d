//! What the demo broker's routes share: its directory, its address and its credentials.

use std::{io, path::Path, sync::Arc};

use anyhow::Context;
use axum::{
    body::Body,
    http::{HeaderMap, header::AUTHORIZATION},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{
    disk::{Disk, escape},
    refusal::Refusal,
};

#[derive(Clone)]
pub struct DemoBroker {
    disk: Arc<Mutex<Disk>>,
    seed: Arc<[u8]>,
    /// Where applications reach the routes, with no slash at the end.
    pub(super) public_url: Arc<str>,
    /// What a platform logs in with.
    pub(super) username: Arc<str>,
    pub(super) password: Arc<str>,
}

impl DemoBroker {
    /// Opens or makes the broker's directory. The password is random, and stays with it.
    pub fn open(directory: &Path, public_url: &str) -> anyhow::Result<Self> {
        let context = || format!("the demo broker cannot open {}", directory.display());
        let disk = Disk::open(directory).with_context(context)?;
        let seed = disk.seed().with_context(context)?;
        Ok(Self {
            disk: Arc::new(Mutex::new(disk)),
            public_url: public_url.trim_end_matches('/').into(),
            username: "demo".into(),
            password: derive(&seed, &["platform"]).into(),
            seed: seed.into(),
        })
    }

    /// Runs `work` off the async threads, and alone, which makes each request atomic.
    pub(super) async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, &Disk) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let broker = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&broker, &broker.disk.lock()));
        done.await.map_err(io::Error::from)?
    }

    pub(super) fn uri(&self, bucket: &str) -> Result<String, Refusal> {
        Ok(format!("{}/buckets/{}", self.public_url, escape(bucket)?))
    }

    /// Derived, so that no token is written to disk.
    pub(super) fn token(&self, bucket: &str, binding: &str) -> String {
        derive(&self.seed, &["binding", bucket, binding])
    }
}

fn derive(seed: &[u8], parts: &[&str]) -> String {
    let mut hash = Sha256::new_with_prefix(seed);
    for part in parts {
        hash.update(Sha256::digest(part));
    }
    BASE64_URL_SAFE_NO_PAD.encode(hash.finalize())
}

/// What the `Authorization` header holds after the name of that scheme.
pub fn presented(headers: &HeaderMap, scheme: &str) -> Option<String> {
    let (named, secret) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    named
        .eq_ignore_ascii_case(scheme)
        .then(|| secret.trim().to_owned())
}

pub fn same_secret(one: &str, other: &str) -> bool {
    one.as_bytes().ct_eq(other.as_bytes()).into()
}

pub async fn read_body(body: Body, limit_kib: usize) -> Result<Bytes, Refusal> {
    let read = axum::body::to_bytes(body, limit_kib * 1024).await;
    read.map_err(|_| Refusal::TooLarge(format!("the body may hold at most {limit_kib} KiB")))
}
