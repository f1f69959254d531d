//! Bytes to text. Windows editors and PowerShell write byte-order marks and UTF-16.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::error::ParseError;

/// Borrows UTF-8, and converts UTF-16, which is known by its mark or by an ASCII first character.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ParseError> {
    match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => {
            Err(ParseError::syntax("UTF-32 is not read; save the text as UTF-8").at(1, 1))
        }
        [0xEF, 0xBB, 0xBF, rest @ ..] => utf8(rest),
        [0xFF, 0xFE, rest @ ..] => utf16(UTF_16LE, rest),
        [0xFE, 0xFF, rest @ ..] => utf16(UTF_16BE, rest),
        [1..=0x7F, 0, ..] => utf16(UTF_16LE, bytes),
        [0, 1..=0x7F, ..] => utf16(UTF_16BE, bytes),
        _ => utf8(bytes),
    }
}

fn utf8(bytes: &[u8]) -> Result<Cow<'_, str>, ParseError> {
    str::from_utf8(bytes).map(Cow::Borrowed).map_err(|_| {
        let sound = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        ParseError::syntax("the text is not valid UTF-8").after(sound)
    })
}

fn utf16<'a>(encoding: &'static Encoding, bytes: &'a [u8]) -> Result<Cow<'a, str>, ParseError> {
    match encoding.decode_without_bom_handling(bytes) {
        (text, false) => Ok(text),
        (text, true) => {
            let sound = text.split(char::REPLACEMENT_CHARACTER).next();
            Err(ParseError::syntax("the text is not valid UTF-16").after(sound.unwrap_or_default()))
        }
    }
}
