//! What the server is sent in place of a password, so that the password reaches no log there.

use std::num::NonZeroU32;

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::{digest, hmac, pbkdf2};

/// PostgreSQL's own default. Some clients refuse fewer.
pub const USUAL_ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

/// The SCRAM-SHA-256 verifier of RFC 5803. `postgres_protocol` makes one too, but with a fixed count and slowly.
///
/// The password must be ASCII, which SASLprep leaves as it is.
pub fn scram(password: &str, salt: &[u8], iterations: NonZeroU32) -> String {
    let mut salted = [0; digest::SHA256_OUTPUT_LEN];
    let algorithm = pbkdf2::PBKDF2_HMAC_SHA256;
    pbkdf2::derive(
        algorithm,
        iterations,
        salt,
        password.as_bytes(),
        &mut salted,
    );
    let salted = hmac::Key::new(hmac::HMAC_SHA256, &salted);
    let stored_key = digest::digest(&digest::SHA256, hmac::sign(&salted, b"Client Key").as_ref());
    let server_key = hmac::sign(&salted, b"Server Key");
    let [salt, stored_key, server_key] =
        [salt, stored_key.as_ref(), server_key.as_ref()].map(|it| BASE64_STANDARD.encode(it));
    format!("SCRAM-SHA-256${iterations}:{salt}${stored_key}:{server_key}")
}
