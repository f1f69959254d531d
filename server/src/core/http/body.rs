//! Request bodies: bounded in size and time, and parsed by their content type.

use std::time::Duration;

use axum::{
    body::Body,
    http::{HeaderMap, header},
};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use serde_json::Value;
use sutler_api::{CauseReason, KindInfo, ObjectKey};

use crate::{
    core::{
        objects::keys,
        registry::{Patch, Registry},
    },
    support::{
        document::{self, ParseErrorKind, Size, Syntax},
        error::{Error, Refused, Result},
    },
};

pub const JSON_PATCH: &str = "application/json-patch+json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
/// A client that is cut off while it sends never reads the refusal, so this much is read and thrown away.
const MOST_DISCARDED: u64 = 32 << 20;

/// No shorter JSON can pass the limit on a body.
const ALWAYS_WITHIN_LIMIT: u64 = 32 << 10;
/// How much longer an object may be with indentation, or as YAML, than as the server gives it.
const LAYOUT_GROWTH: usize = 4;
/// The most memory that a byte of YAML without aliases takes, once parsed.
const YAML_GROWTH: usize = 100;

/// The limit on a body that replaces an object. Status, which repeats much of the spec, can take an object past
/// the usual one, and what GET returns must be accepted.
pub(super) async fn limit_for_replacing(
    registry: &Registry,
    kind: &KindInfo,
    key: &ObjectKey,
    announced: Option<u64>,
) -> Result<Size> {
    if announced.is_some_and(|length| length <= ALWAYS_WITHIN_LIMIT) {
        return Ok(Size::BODY);
    }
    let snapshot = registry.store().snapshot().await?;
    let Some(entry) = snapshot.get(&keys::object(kind, key)).await? else {
        return Ok(Size::BODY);
    };
    let stored = Size::of_json(&registry.codec().public(&entry)?.to_vec());
    Ok(Size {
        bytes: Size::BODY.bytes.max(stored.bytes * LAYOUT_GROWTH),
        values: Size::BODY.values + stored.values,
    })
}

/// The most memory that parsing it may take.
pub(super) fn memory(bytes: &[u8], headers: &HeaderMap) -> usize {
    if bytes.is_empty() || media_type(headers).ends_with("json") {
        Size::estimate(bytes).memory()
    } else if bytes.contains(&b'&') && bytes.contains(&b'*') {
        Size::BODY.memory()
    } else {
        bytes.len() * YAML_GROWTH
    }
}

pub(super) async fn read(
    mut body: Body,
    headers: &HeaderMap,
    limit: Size,
    timeout: Duration,
) -> Result<Bytes> {
    let most = limit.bytes as u64;
    if body.is_end_stream() {
        return Ok(Bytes::new());
    }
    let too_large = || {
        let limit = match limit.bytes {
            bytes if bytes < Size::BODY.bytes => format!("{} KiB", bytes >> 10),
            _ => "1 MiB (1048576 bytes)".to_owned(),
        };
        Error::too_large(format!(
            "the body is larger than the limit of {limit}; make it smaller"
        ))
    };
    let announced = body.size_hint().lower();
    if announced > MOST_DISCARDED || announced > most && headers.contains_key(header::EXPECT) {
        return Err(too_large());
    }
    let (mut kept, mut length) = (Vec::with_capacity(announced.min(most) as usize), 0);
    let reading = async {
        while let Some(frame) = body.frame().await.filter(|_| length <= MOST_DISCARDED) {
            let frame = frame.map_err(|_| {
                Error::refused(Refused::BadRequest, "the body broke off; send it again")
            })?;
            let data = frame.into_data().unwrap_or_default();
            length += data.len() as u64;
            if length <= most {
                kept.extend_from_slice(&data);
            }
        }
        Ok(())
    };
    match tokio::time::timeout(timeout, reading).await {
        _ if length.max(announced) > most => Err(too_large()),
        Ok(read) => read.map(|()| kept.into()),
        Err(_) => Err(Error::refused(
            Refused::Timeout,
            format!("the body did not arrive within the limit of {timeout:?}"),
        )),
    }
}

/// One JSON or YAML document.
pub(super) fn document(bytes: &[u8], headers: &HeaderMap, limit: Size) -> Result<Value> {
    let media_type = media_type(headers);
    let syntax = syntax_of(&media_type)
        .ok_or_else(|| unsupported(&media_type, "application/json or application/yaml"))?;
    parse_within(limit, bytes, syntax)
}

pub(super) fn patch(bytes: &[u8], headers: &HeaderMap) -> Result<Patch> {
    match media_type(headers).as_str() {
        JSON_PATCH => Patch::json(parse(bytes, Syntax::Json)?),
        MERGE_PATCH => Patch::merge(parse(bytes, Syntax::Json)?),
        other => {
            let syntax = syntax_of(other)
                .ok_or_else(|| unsupported(other, &format!("{MERGE_PATCH} or {JSON_PATCH}")))?;
            match parse(bytes, syntax)? {
                operations @ Value::Array(_) if matches!(syntax, Syntax::Either) => {
                    Patch::json(operations)
                }
                fields => Patch::merge(fields),
            }
        }
    }
}

/// Called before the query is read, in which kubectl sends a `force` that would be refused first.
pub(super) fn refuse_server_side_apply(headers: &HeaderMap) -> Result<()> {
    if media_type(headers).starts_with("application/apply-patch") {
        let message = format!(
            "server-side apply is not supported; apply without --server-side, or send {MERGE_PATCH}"
        );
        return Err(Error::refused(Refused::UnsupportedMediaType, message));
    }
    Ok(())
}

fn media_type(headers: &HeaderMap) -> String {
    let content_type = headers
        .get(header::CONTENT_TYPE)
        .map_or(Ok(""), |value| value.to_str())
        .unwrap_or("?");
    content_type
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase()
}

fn syntax_of(media_type: &str) -> Option<Syntax> {
    match media_type {
        "application/json" => Some(Syntax::Json),
        "application/yaml" | "application/x-yaml" | "text/yaml" | "text/x-yaml" => {
            Some(Syntax::Yaml)
        }
        // The second is what curl sends when it is told nothing.
        "" | "application/x-www-form-urlencoded" => Some(Syntax::Either),
        _ => None,
    }
}

fn unsupported(media_type: &str, supported: &str) -> Error {
    Error::refused(
        Refused::UnsupportedMediaType,
        format!("Content-Type {media_type:?} is not supported; send {supported}"),
    )
}

fn parse(bytes: &[u8], syntax: Syntax) -> Result<Value> {
    parse_within(Size::BODY, bytes, syntax)
}

fn parse_within(limit: Size, bytes: &[u8], syntax: Syntax) -> Result<Value> {
    document::parse_within(limit, bytes, syntax).map_err(|fault| {
        let (how, reason) = match fault.kind {
            ParseErrorKind::Syntax => (Refused::BadRequest, CauseReason::Unparsable),
            ParseErrorKind::DuplicateKey => (Refused::BadRequest, CauseReason::Duplicate),
            ParseErrorKind::TooDeep => (Refused::BadRequest, CauseReason::LimitExceeded),
            ParseErrorKind::TooLarge => (Refused::TooLarge, CauseReason::LimitExceeded),
        };
        Error::because(how, "", reason, fault.message)
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::*;
    use crate::properties::seeded;

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn case_spaces_and_parameters_do_not_change_a_media_type_but_foreign_bytes_spoil_it(
            name in select(vec!["", "application/json", "text/yaml", MERGE_PATCH]),
            capitals in 0..30_usize,
            gap in "[ \t]{0,2}",
            parameters in "(;[a;=\" /,é]{0,6})?",
        ) {
            let (head, tail) = name.split_at(capitals.min(name.len()));
            let text = format!("{gap}{}{tail}{gap}{parameters}", head.to_uppercase());
            let mut headers = HeaderMap::new();
            headers.insert(header::CONTENT_TYPE, header::HeaderValue::from_bytes(text.as_bytes()).unwrap());
            let expected = if text.is_ascii() { name } else { "?" };
            prop_assert_eq!(media_type(&headers), expected);
        }
    }
}
