//! Bytes to text. Windows editors and PowerShell write byte-order marks and UTF-16.

use std::{borrow::Cow, fs, io, path::Path};

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::error::ParseError;

/// Borrows UTF-8 and converts UTF-16. A byte-order mark decides, and is dropped.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ParseError> {
    // YAML 1.2, section 5.2, has UTF-16 without a mark start with an ASCII character.
    let unmarked = match bytes {
        [1..=0x7F, 0, ..] => UTF_16LE,
        [0, 1..=0x7F, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, encoding, is_damaged) = unmarked.decode(bytes);
    if is_damaged {
        let sound = text.split(char::REPLACEMENT_CHARACTER).next();
        let words = format!("the text is not valid {}", encoding.name());
        return Err(ParseError::syntax(words)
            .after(sound.unwrap_or_default())
            .with_cure("save it as UTF-8"));
    }
    Ok(text)
}

/// The text of a token, key or PEM file. Files joined with `cat` keep their byte-order marks, so all are dropped.
pub fn read_file(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path)?;
    let text = decode(&bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
    Ok(text.replace('\u{FEFF}', ""))
}
