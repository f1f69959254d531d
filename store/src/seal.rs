//! Authenticated encryption of values, bound to where they are stored.
//!
//! XChaCha20-Poly1305 has nonces long enough to pick at random, so replicas need no counter.

mod keyring;
mod state;

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD};
use chacha20poly1305::{
    XChaCha20Poly1305, XNonce,
    aead::{Aead, KeyInit, Payload},
};
use hmac::{Hmac, Mac};
use sha2::Sha256;

pub use self::{keyring::Keyring, state::KeyState};
use crate::error::{Error, Result};

const NONCE_BYTES: usize = 24;
const KEY_ID_BYTES: usize = 8;

#[derive(Clone)]
pub struct SealingKey {
    secret: [u8; 32],
    cipher: XChaCha20Poly1305,
}

impl SealingKey {
    pub fn generate() -> Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret)
            .map_err(|error| Error::Open(format!("cannot make a sealing key: {error}")))?;
        Ok(Self::from_secret(secret))
    }

    /// Reads 32 bytes in Base64. White space around them is ignored.
    pub fn from_text(text: &str) -> Result<Self> {
        let bytes = STANDARD.decode(text.trim()).ok();
        let secret = bytes
            .and_then(|bytes| bytes.try_into().ok())
            .ok_or_else(|| {
                Error::Open(
                    "a sealing key is 32 bytes in Base64, as from `openssl rand -base64 32`".into(),
                )
            })?;
        Ok(Self::from_secret(secret))
    }

    fn from_secret(secret: [u8; 32]) -> Self {
        let cipher = XChaCha20Poly1305::new(&keyed_hash(&secret, "seal", &[]).into());
        Self { secret, cipher }
    }

    pub fn to_text(&self) -> String {
        STANDARD.encode(self.secret)
    }

    /// The result opens only with this key and the same `context`. It does not say which key that
    /// is, so stored values go through a [`Keyring`].
    pub fn seal(&self, context: &str, clear: &[u8]) -> Vec<u8> {
        let mut nonce = [0; NONCE_BYTES];
        getrandom::fill(&mut nonce).expect("the system gives random bytes");
        let sealed = self
            .cipher
            .encrypt(
                &XNonce::from(nonce),
                Payload {
                    msg: clear,
                    aad: context.as_bytes(),
                },
            )
            .expect("a value is far below the cipher's limit of 256 GiB");
        [&nonce[..], &sealed].concat()
    }

    pub fn open(&self, context: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let clear = sealed
            .split_first_chunk::<NONCE_BYTES>()
            .and_then(|(nonce, msg)| {
                self.cipher
                    .decrypt(
                        &XNonce::from(*nonce),
                        Payload {
                            msg,
                            aad: context.as_bytes(),
                        },
                    )
                    .ok()
            });
        clear
            .ok_or_else(|| Error::Corrupt(format!("{context} does not open with this sealing key")))
    }

    /// A hash, in hexadecimal, that cannot be used to guess `data` without the key.
    pub fn digest(&self, data: &[u8]) -> String {
        hex::encode(keyed_hash(&self.secret, "digest", data))
    }

    /// Names the key without revealing it.
    pub fn fingerprint(&self) -> String {
        hex::encode(keyed_hash(&self.secret, "fingerprint", &[]))
    }

    pub fn id(&self) -> KeyId {
        let fingerprint = keyed_hash(&self.secret, "fingerprint", &[]);
        KeyId(std::array::from_fn(|position| fingerprint[position]))
    }
}

/// The start of a key's fingerprint. Every stored sealed value begins with one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyId([u8; KEY_ID_BYTES]);

impl KeyId {
    /// Which key a [`Keyring`] sealed a value with. It takes no key to tell.
    pub fn of(sealed: &[u8]) -> Option<Self> {
        sealed.first_chunk().copied().map(Self)
    }
}

/// The id of the key with this fingerprint, as people see it.
pub fn key_id(fingerprint: &str) -> &str {
    fingerprint.get(..2 * KEY_ID_BYTES).unwrap_or(fingerprint)
}

impl fmt::Display for KeyId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for SealingKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SealingKey").finish_non_exhaustive()
    }
}

/// `purpose` keeps the uses of one secret apart: no digest can equal the cipher's key.
fn keyed_hash(secret: &[u8; 32], purpose: &str, data: &[u8]) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(secret).expect("HMAC takes a key of any length");
    mac.chain_update(purpose)
        .chain_update([0])
        .chain_update(data)
        .finalize()
        .into_bytes()
        .into()
}
