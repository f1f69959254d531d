//! The two secrets that the server starts with: the sealing key and the first admin token.

use std::{env, fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, bail};
use sutler_store::{durable, seal::SealingKey};

use super::logs::say;
use crate::objects::tokens;

const ADMIN_TOKEN_VARIABLE: &str = "SUTLER_ADMIN_TOKEN";

/// Reads the key, or makes one if nothing has been sealed yet. Also says whether it made one.
pub(super) fn sealing_key(path: &Path, is_sealed: bool) -> Result<(SealingKey, bool)> {
    let place = path.display();
    match read(path)? {
        Some(text) => Ok((
            SealingKey::from_text(&text)
                .with_context(|| format!("cannot use the key file {place}"))?,
            false,
        )),
        None if is_sealed => {
            bail!(
                "the key file {place} is missing, and the data is sealed with it; put it back, or name it with --key-file"
            )
        }
        None => {
            let key = SealingKey::generate()?;
            durable::write(path, key.to_text().as_bytes())
                .with_context(|| format!("cannot write the key file {place}"))?;
            Ok((key, true))
        }
    }
}

/// The token from the environment, else the saved one, else a new one, which is saved and printed.
pub(super) fn admin_token(data_dir: &Path) -> Result<String> {
    let path = data_dir.join("admin.token");
    let given =
        env::var_os(ADMIN_TOKEN_VARIABLE).map(|token| token.to_string_lossy().trim().to_owned());
    let (source, token) = match given.filter(|token| !token.is_empty()) {
        Some(token) => (ADMIN_TOKEN_VARIABLE.to_owned(), token),
        None => (
            path.display().to_string(),
            read(&path)?.unwrap_or_default().trim().to_owned(),
        ),
    };
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        bail!(
            "the admin token in {source} cannot be sent in a header; use only ASCII letters, digits and punctuation"
        );
    }
    if !token.is_empty() {
        return Ok(token);
    }
    let (_, token) = tokens::generate()?;
    durable::write(&path, format!("{token}\n").as_bytes())
        .with_context(|| format!("cannot write {source}"))?;
    say(&format!("Admin token, also saved as {source}: {token}"));
    Ok(token)
}

fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text
            .map(Some)
            .with_context(|| format!("cannot read {}", path.display())),
    }
}
