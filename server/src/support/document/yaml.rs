//! YAML from the parser's events, so that scalars and limits follow our rules.
//!
//! Events first become a graph in which an alias is only an index. Values are then built from it
//! against a budget, so a few lines that expand to gigabytes cost no more than the budget.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{
    ErrorKind, Event, Marker, Options, Parser, ScalarStyle, ScanError, Tag,
};
use sutler_api::MAX_NESTING;

use super::{
    error::{ParseError, check_key},
    parsed::Document,
    scalar,
};

/// Reads the documents that are not empty. Together they may take about `max_bytes` as JSON.
pub(super) fn read(text: &str, max_bytes: usize) -> Result<Vec<Document>, ParseError> {
    // Files joined with `cat` keep their byte-order marks.
    let text = text.replace("\n\u{FEFF}", "\n");
    let graph = Graph::scan(&text)?;
    let mut expansion = Expansion {
        nodes: &graph.nodes,
        bytes_left: max_bytes,
    };
    let mut documents = Vec::new();
    for &root in &graph.roots {
        let value = expansion.value(root, 0)?;
        if !value.is_null() {
            let line = graph.nodes[root].line;
            documents.push(Document { line, value });
        }
    }
    Ok(documents)
}

/// A position in `Graph::nodes`. Only `Graph::add` makes one, so each is in range.
type NodeId = usize;

struct Node<'a> {
    content: Content<'a>,
    line: usize,
    column: usize,
}

enum Content<'a> {
    /// Its type depends on how it reads.
    Plain(Cow<'a, str>),
    Text(Cow<'a, str>),
    Sequence(Vec<NodeId>),
    /// Keys and values in turn.
    Mapping(Vec<NodeId>),
}

impl Node<'_> {
    fn place(&self, error: ParseError) -> ParseError {
        error.at(self.line, self.column)
    }
}

#[derive(Default)]
struct Graph<'a> {
    nodes: Vec<Node<'a>>,
    roots: Vec<NodeId>,
    anchors: HashMap<usize, NodeId>,
    open: Vec<NodeId>,
}

impl<'a> Graph<'a> {
    fn scan(text: &'a str) -> Result<Self, ParseError> {
        let mut options = Options::default();
        options.set_emit_comments(false);
        // As kubectl and PyYAML read it.
        options.block_scalar_eof_without_line_feed = true;
        let mut graph = Self::default();
        for step in Parser::new_from_str_with_options(text, options) {
            let (event, span) = step.map_err(|error| explain(&error))?;
            graph
                .take(event, span.start)
                .map_err(|error| error.at(span.start.line(), span.start.col() + 1))?;
        }
        Ok(graph)
    }

    fn take(&mut self, event: Event<'a>, start: Marker) -> Result<(), ParseError> {
        match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let content = scalar_content(value, style, tag.as_deref())?;
                self.add(content, anchor_id, start);
            }
            Event::SequenceStart { anchor_id, tag, .. } => {
                check_collection_tag(tag.as_deref(), "seq")?;
                self.begin(Content::Sequence(Vec::new()), anchor_id, start)?;
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                check_collection_tag(tag.as_deref(), "map")?;
                self.begin(Content::Mapping(Vec::new()), anchor_id, start)?;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                self.open.pop();
            }
            Event::Alias { anchor_id, .. } => {
                let target = self.anchors.get(&anchor_id).copied();
                self.attach(target.ok_or_else(|| ParseError::syntax("unknown alias"))?);
            }
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, content: Content<'a>, anchor: usize, at: Marker) -> Result<(), ParseError> {
        if self.open.len() == MAX_NESTING {
            return Err(ParseError::too_deep());
        }
        let id = self.add(content, anchor, at);
        self.open.push(id);
        Ok(())
    }

    fn add(&mut self, content: Content<'a>, anchor: usize, at: Marker) -> NodeId {
        let id = self.nodes.len();
        self.nodes.push(Node {
            content,
            line: at.line(),
            column: at.col() + 1,
        });
        // The parser gives 0 to a node without an anchor.
        if anchor != 0 {
            self.anchors.insert(anchor, id);
        }
        self.attach(id);
        id
    }

    fn attach(&mut self, id: NodeId) {
        match self.open.last().map(|&open| &mut self.nodes[open].content) {
            Some(Content::Sequence(children) | Content::Mapping(children)) => children.push(id),
            _ => self.roots.push(id),
        }
    }
}

fn explain(error: &ScanError) -> ParseError {
    let reason = match error.kind() {
        ErrorKind::RecursionLimitExceeded => ParseError::too_deep(),
        ErrorKind::UnexpectedCharacter { .. } => {
            ParseError::syntax("this character cannot stand here unquoted")
        }
        _ => ParseError::syntax(error.info()),
    };
    reason.at(error.marker().line(), error.marker().col() + 1)
}

fn unknown_tag() -> ParseError {
    ParseError::syntax("this tag has no meaning in JSON; put text that starts with ! in quotes")
}

fn check_collection_tag(tag: Option<&Tag>, fitting: &str) -> Result<(), ParseError> {
    match tag {
        Some(tag) if !tag.is_yaml_core_schema_tag(fitting) => Err(unknown_tag()),
        _ => Ok(()),
    }
}

fn scalar_content<'a>(
    text: Cow<'a, str>,
    style: ScalarStyle,
    tag: Option<&Tag>,
) -> Result<Content<'a>, ParseError> {
    let fits: fn(&Value) -> bool = match tag.map(Tag::core_suffix) {
        None if matches!(style, ScalarStyle::Plain { .. }) => return Ok(Content::Plain(text)),
        None | Some(Some("str")) => return Ok(Content::Text(text)),
        Some(Some("null")) => Value::is_null,
        Some(Some("bool")) => Value::is_boolean,
        Some(Some("int")) => |value| value.is_i64() || value.is_u64(),
        Some(Some("float")) => Value::is_number,
        Some(_) => return Err(unknown_tag()),
    };
    if !fits(&scalar::resolve(&text)?) {
        return Err(ParseError::syntax("the value is not of its tag's type"));
    }
    Ok(Content::Plain(text))
}

struct Expansion<'g, 'a> {
    nodes: &'g [Node<'a>],
    bytes_left: usize,
}

impl<'g> Expansion<'g, '_> {
    fn spend(&mut self, bytes: usize) -> Result<(), ParseError> {
        let left = self.bytes_left.checked_sub(bytes);
        self.bytes_left = left.ok_or_else(ParseError::too_large)?;
        Ok(())
    }

    /// Each node is charged no more than it takes as JSON: its text, and a separator or brackets.
    fn value(&mut self, id: NodeId, depth: usize) -> Result<Value, ParseError> {
        let node = &self.nodes[id];
        match &node.content {
            Content::Plain(text) => {
                self.spend(text.len() + 1)?;
                scalar::resolve(text).map_err(|error| node.place(error))
            }
            Content::Text(text) => {
                self.spend(text.len() + 2)?;
                Ok(text.as_ref().into())
            }
            _ if depth == MAX_NESTING => Err(node.place(ParseError::too_deep())),
            Content::Sequence(items) => {
                self.spend(2)?;
                let items = items.iter().map(|&item| self.value(item, depth + 1));
                items.collect()
            }
            Content::Mapping(children) => {
                self.spend(2)?;
                self.mapping(children, depth + 1).map(Value::Object)
            }
        }
    }

    fn mapping(
        &mut self,
        children: &[NodeId],
        depth: usize,
    ) -> Result<Map<String, Value>, ParseError> {
        let mut fields = Map::new();
        let mut merged = None;
        for &[key, value] in children.as_chunks().0 {
            let key = &self.nodes[key];
            let name = self.key(key)?;
            let value = self.value(value, depth)?;
            let repeated = if name == "<<" && matches!(key.content, Content::Plain(_)) {
                merged.replace((key, value)).is_some()
            } else {
                fields.insert(name.to_owned(), value).is_some()
            };
            if repeated {
                return Err(key.place(ParseError::duplicate_key(name)));
            }
        }
        if let Some((key, sources)) = merged {
            merge(&mut fields, sources).map_err(|error| key.place(error))?;
        }
        Ok(fields)
    }

    /// A key is the text as written, so `8080: x` and `"8080": x` are the same.
    fn key(&mut self, node: &'g Node) -> Result<&'g str, ParseError> {
        let (Content::Plain(name) | Content::Text(name)) = &node.content else {
            return Err(node.place(ParseError::syntax(
                "a key must be text; put a value that starts with {{ in quotes",
            )));
        };
        self.spend(name.len() + 3)?;
        check_key(name).map_err(|error| node.place(error))?;
        Ok(name)
    }
}

/// `<<` fills in what the mapping does not set itself. Of several sources the first wins.
fn merge(fields: &mut Map<String, Value>, sources: Value) -> Result<(), ParseError> {
    let sources = match sources {
        Value::Array(several) => several,
        one => vec![one],
    };
    for source in sources {
        let Value::Object(source) = source else {
            return Err(ParseError::syntax("<< takes a mapping or a list of them"));
        };
        for (key, value) in source {
            fields.entry(key).or_insert(value);
        }
    }
    Ok(())
}
