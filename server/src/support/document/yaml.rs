//! YAML, read by serde-saphyr. It has the syntax, aliases, merge keys, tags and limits.
//!
//! Values are read with their places, since a few can be judged only by how they are written: see `scalar`.

use std::{fmt, ops::Range, thread};

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, Location, Spanned, budget::BudgetBreach,
    granit_parser::ErrorKind, options::NonFiniteFloatPolicy,
};
use sutler_api::MAX_NESTING;

use super::{
    error::{ParseError, check_key},
    parsed::Document,
    scalar::{self, Dialect},
    size::{LIST, MAP, Size},
};

/// Unoptimised, the crate needs more for 64 levels than the 2 MiB that a thread usually has.
const STACK_BYTES: usize = 16 << 20;

/// Reads the documents that are not empty. With aliases expanded, they must fit in `limit`.
pub(super) fn read(text: &str, dialect: Dialect, limit: Size) -> Result<Vec<Document>, ParseError> {
    // Files joined with `cat` keep their byte-order marks.
    let text = &text.replace("\n\u{FEFF}", "\n");
    let parse = || {
        serde_saphyr::from_str_multiple_with_options(text, options(dialect, limit))
            .map_err(|error| explain(&error, limit))
    };
    let roots: Vec<Placed> = thread::scope(|scope| {
        let reader = thread::Builder::new().stack_size(STACK_BYTES);
        let read = reader.spawn_scoped(scope, parse).ok()?;
        read.join().ok()
    })
    .unwrap_or_else(|| {
        Err(ParseError::syntax(
            "the YAML reader failed; try again, or send JSON",
        ))
    })?;
    if roots.iter().map(Placed::values).sum::<usize>() > limit.values {
        return Err(ParseError::too_many_values(limit));
    }
    let source = Source { text, dialect };
    let document = |root: Placed| {
        let line = root.defined.0 as usize;
        source.value(root).map(|value| Document { line, value })
    };
    roots.into_iter().map(document).collect()
}

fn options(dialect: Dialect, limit: Size) -> serde_saphyr::Options {
    // As JSON, a node takes at least two bytes.
    let max_nodes = (limit.bytes / 2).min(limit.values);
    // The crate keeps each event under an anchor, at several times the size of a value.
    let max_copied = limit.bytes.min(limit.values / 3);
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_NESTING,
            max_total_scalar_bytes: limit.bytes,
            max_recorded_anchor_events: max_copied,
            max_recorded_anchor_bytes: limit.bytes.saturating_mul(4),
            max_nodes: max_nodes,
            max_events: usize::MAX,
            max_documents: max_nodes,
            max_anchors: max_nodes,
            max_aliases: max_nodes,
            max_merge_keys: max_nodes,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: max_copied },
        // Keys are compared once they are text, as `8080` and `"8080"` are the same in JSON.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        emit_comments: false,
        with_snippet: false,
        reject_unsupported_tags: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        strict_booleans: dialect == Dialect::Core,
        allow_numeric_underscores: dialect == Dialect::Kubernetes,
        lowercase_radix_prefixes_only: dialect == Dialect::Core,
        // Makes `on` a boolean as a key too.
        no_schema: dialect == Dialect::Kubernetes,
    }
}

/// A line and a column.
type Position = (u32, u32);

/// A fraction of the size of a `Spanned`, which matters when aliases make half a million of them.
struct Placed {
    value: Node,
    bytes: Range<usize>,
    defined: Position,
    referenced: Position,
}

impl Placed {
    /// As [`Size`] counts them.
    fn values(&self) -> usize {
        match &self.value {
            Node::Scalar(_) | Node::Number => 1,
            Node::Sequence(items) => LIST + items.iter().map(Self::values).sum::<usize>(),
            Node::Mapping(entries) => {
                MAP + (entries.iter().map(|(_, it)| 1 + it.values())).sum::<usize>()
            }
        }
    }
}

impl<'de> Deserialize<'de> for Placed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Spanned::<Node>::deserialize(deserializer)?;
        let span = node.defined.span();
        let start = span.byte_offset().unwrap_or_default() as usize;
        Ok(Self {
            value: node.value,
            bytes: start..start + span.byte_len().unwrap_or_default() as usize,
            defined: position(node.defined),
            referenced: position(node.referenced),
        })
    }
}

enum Node {
    /// Null, a boolean or text.
    Scalar(Value),
    Number,
    Sequence(Box<[Placed]>),
    Mapping(Box<[(Placed, Placed)]>),
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit {
    ($($method:ident($($value:tt: $type:ty)?) => $node:expr,)*) => {
        $(fn $method<E>(self $(, $value: $type)?) -> Result<Node, E> {
            Ok($node)
        })*
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    visit! {
        visit_unit() => Node::Scalar(Value::Null),
        visit_bool(value: bool) => Node::Scalar(value.into()),
        visit_str(text: &str) => Node::Scalar(text.into()),
        visit_i64(_: i64) => Node::Number,
        visit_u64(_: u64) => Node::Number,
        visit_i128(_: i128) => Node::Number,
        visit_u128(_: u128) => Node::Number,
        visit_f64(_: f64) => Node::Number,
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Node, A::Error> {
        let items = std::iter::from_fn(|| source.next_element().transpose());
        items.collect::<Result<_, _>>().map(Node::Sequence)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Node, A::Error> {
        let entries = std::iter::from_fn(|| source.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Node::Mapping)
    }
}

struct Source<'a> {
    text: &'a str,
    dialect: Dialect,
}

impl Source<'_> {
    fn value(&self, node: Placed) -> Result<Value, ParseError> {
        let (written, is_last) = self.written(&node.bytes);
        match node.value {
            Node::Number => {
                scalar::number(written, self.dialect).map_err(|error| place(error, node.defined))
            }
            // The crate takes `1_000` for a number, but not `1_000.5` or `1__0`.
            Node::Scalar(Value::String(text))
                if self.dialect == Dialect::Kubernetes
                    && text == written
                    && scalar::is_grouped(written) =>
            {
                scalar::number(written, self.dialect)
            }
            Node::Scalar(Value::String(mut text)) if is_last => {
                // A `|` block that ends the file without a line break has none, as in kubectl and PyYAML.
                let last_line = written.rsplit('\n').next().unwrap_or_default().trim_start();
                if !last_line.is_empty() && text.ends_with(&format!("{last_line}\n")) {
                    text.pop();
                }
                Ok(text.into())
            }
            Node::Scalar(value) => Ok(value),
            Node::Sequence(items) => items.into_iter().map(|item| self.value(item)).collect(),
            Node::Mapping(entries) => {
                let mut fields = Map::new();
                for (key, value) in entries {
                    let at = key.referenced;
                    let name = self.key(key)?;
                    check_key(&name).map_err(|error| place(error, at))?;
                    if fields.contains_key(&name) {
                        return Err(place(ParseError::duplicate_key(&name), at));
                    }
                    fields.insert(name, self.value(value)?);
                }
                Ok(fields.into())
            }
        }
    }

    /// A key is the text as written. Kubernetes gives it a type first, so that `on` becomes `"true"`.
    fn key(&self, key: Placed) -> Result<String, ParseError> {
        match key.value {
            Node::Scalar(Value::String(name)) => Ok(name),
            Node::Sequence(_) | Node::Mapping(_) => {
                let words = "a key must be text; put a value that starts with {{ in quotes";
                Err(place(ParseError::syntax(words), key.defined))
            }
            _ if self.dialect == Dialect::Core => Ok(self.written(&key.bytes).0.to_owned()),
            _ => Ok(match self.value(key)? {
                Value::String(name) => name,
                typed => typed.to_string(),
            }),
        }
    }

    /// A scalar's text in the source, and whether the source ends with it.
    fn written(&self, bytes: &Range<usize>) -> (&str, bool) {
        let Range { start, end } = *bytes;
        (
            self.text.get(start..end).unwrap_or_default(),
            end == self.text.len(),
        )
    }
}

fn position(location: Location) -> Position {
    (location.line() as u32, location.column() as u32)
}

fn place(error: ParseError, (line, column): Position) -> ParseError {
    error.at(line as usize, column as usize)
}

/// The crate's own messages quote values, so only the parser's are passed on.
fn explain(error: &Error, limit: Size) -> ParseError {
    let reason = match error.original_error() {
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        }
        | Error::AliasReplayStackDepthExceeded { .. }
        | Error::RecursiveReferencesRequireWeakTypes { .. } => ParseError::too_deep(),
        Error::Budget {
            breach: BudgetBreach::Nodes { .. } | BudgetBreach::RecordedAnchorEvents { .. },
            ..
        }
        | Error::AliasReplayLimitExceeded { .. }
            if limit.values < usize::MAX =>
        {
            return ParseError::too_many_values(limit);
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            return ParseError::too_large();
        }
        Error::ExternalMessage { source, msg, .. } => match &**source {
            ExternalMessageSource::Parser(scan) => match scan.kind() {
                ErrorKind::RecursionLimitExceeded => ParseError::too_deep(),
                ErrorKind::UnexpectedCharacter { .. } => {
                    ParseError::syntax("this character cannot stand here unquoted")
                }
                _ => ParseError::syntax(msg),
            },
            _ => ParseError::syntax("this is not valid YAML"),
        },
        Error::UnknownAnchor { .. } => {
            ParseError::syntax("unknown alias; put text that starts with * in quotes")
        }
        Error::UnsupportedTag { .. } | Error::TaggedScalarCannotDeserializeIntoString { .. } => {
            ParseError::syntax(
                "this tag has no meaning in JSON; put text that starts with ! in quotes",
            )
        }
        Error::InvalidScalar { .. } | Error::InvalidBooleanStrict { .. } => {
            ParseError::syntax("the value is not of its tag's type")
        }
        Error::MergeValueNotMapOrSeqOfMaps { .. } => {
            ParseError::syntax("<< takes a mapping or a list of them")
        }
        _ => ParseError::syntax("this is not valid YAML"),
    };
    place(reason, error.location().map_or((1, 1), position))
}
