//! clap's tips for a mistyped command, flag or value, held to the same likeness as the server's.

use clap::{
    Error,
    error::{ContextKind, ContextValue},
};
use sutler_api::nearest;

/// Keeps a tip only if it is close to what was typed. Left alone, clap offers `rotate` for `create`.
pub fn drop_far_suggestions(mut error: Error) -> Error {
    for (typed, tip) in [
        (
            ContextKind::InvalidSubcommand,
            ContextKind::SuggestedSubcommand,
        ),
        (ContextKind::InvalidArg, ContextKind::SuggestedArg),
        (ContextKind::InvalidValue, ContextKind::SuggestedValue),
    ] {
        let typed = error
            .get(typed)
            .map(ToString::to_string)
            .unwrap_or_default();
        let offered = match error.remove(tip) {
            Some(ContextValue::String(one)) => vec![one],
            Some(ContextValue::Strings(several)) => several,
            _ => continue,
        };
        if let Some(meant) = nearest(&typed, offered.iter().map(String::as_str)) {
            error.insert(tip, ContextValue::String(meant.to_owned()));
        }
    }
    error
}
