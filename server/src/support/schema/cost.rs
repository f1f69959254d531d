//! Measures the work that a schema asks for, before the validator does it.
//!
//! References let a short schema loop, or double its work at each level. The validator cannot be
//! interrupted, so this walks the same subschemas first, counting, and gives up at a bound.

use jsonschema_graph::{Keyword, NodeId, Position, SchemaGraph};
use serde_json::Value;

const MOST_SUBSCHEMAS: usize = 5_000;
const MOST_PATTERNS: usize = 256;
/// For a value with nothing inside it, from any one subschema.
const MOST_STEPS_IN_PLACE: usize = 2_000;
const MOST_STEPS: usize = 200_000;
/// Keeps the validator's recursion well within a thread's stack.
const DEEPEST: usize = 200;
/// A pattern may backtrack, and an `enum` is compared item by item.
const PATTERN_STEPS: usize = 20;
const ITEMS_PER_STEP: usize = 16;
const BYTES_PER_STEP: usize = 256;

/// Which part of a value a subschema applies to.
enum Part {
    Whole,
    Member(String),
    EachMember,
    EachName,
    Item(usize),
    EachItem,
}

struct Subschema {
    own_steps: usize,
    applies: Vec<(Part, usize)>,
}

/// The subschemas, root first, with what each applies.
pub struct Cost(Vec<Subschema>);

impl Cost {
    /// Fails for a schema that is too much work whatever the value.
    pub fn of(graph: &SchemaGraph<'_>) -> Result<Self, String> {
        let edges = || graph.nodes().flat_map(|node| graph.edges(node));
        let patterns = graph
            .nodes()
            .map(|node| patterns_in(graph.node(node).contents()));
        if graph.nodes().count() > MOST_SUBSCHEMAS || patterns.sum::<usize>() > MOST_PATTERNS {
            return Err(format!(
                "it has more than {MOST_SUBSCHEMAS} subschemas or {MOST_PATTERNS} patterns"
            ));
        }
        // Within one resource, a dynamic reference leads where the graph says that it does.
        let home = graph.node(graph.root()).resource();
        if edges().any(|edge| matches!(edge.keyword, Keyword::DynamicRef | Keyword::RecursiveRef))
            && graph
                .nodes()
                .any(|node| graph.node(node).resource() != home)
        {
            return Err("it has dynamic references among several `$id`s".to_owned());
        }
        let cost = Self(graph.nodes().map(|node| subschema(graph, node)).collect());
        let is_bounded = |index| {
            let mut left = MOST_STEPS_IN_PLACE;
            cost.walk(index, &Value::Null, 0, &mut left).is_some()
        };
        if !(0..cost.0.len()).all(is_bounded) {
            return Err("its references loop, or multiply past any useful size".to_owned());
        }
        Ok(cost)
    }

    /// At most how many steps validating `value` takes; `None` if that is too many.
    pub fn steps_for(&self, value: &Value) -> Option<usize> {
        let mut left = MOST_STEPS;
        self.walk(0, value, 0, &mut left)?;
        Some(MOST_STEPS - left)
    }

    fn walk(&self, index: usize, value: &Value, depth: usize, left: &mut usize) -> Option<()> {
        let subschema = self.0.get(index).filter(|_| depth < DEEPEST)?;
        let steps = match value {
            Value::Null => 1,
            Value::String(text) => subschema.own_steps * (1 + text.len() / BYTES_PER_STEP),
            Value::Array(items) => subschema.own_steps + items.len() / ITEMS_PER_STEP,
            Value::Object(members) => subschema.own_steps + members.len() / ITEMS_PER_STEP,
            Value::Bool(_) | Value::Number(_) => subschema.own_steps,
        };
        *left = left.checked_sub(steps)?;
        for (part, target) in &subschema.applies {
            let mut visit = |inner: &Value| self.walk(*target, inner, depth + 1, left);
            match (part, value) {
                (Part::Whole, _) => visit(value),
                (Part::Member(name), _) => value.get(name).map_or(Some(()), visit),
                (Part::Item(place), _) => value.get(place).map_or(Some(()), visit),
                (Part::EachMember, Value::Object(members)) => members.values().try_for_each(visit),
                (Part::EachItem, Value::Array(items)) => items.iter().try_for_each(visit),
                (Part::EachName, Value::Object(members)) => members
                    .keys()
                    .try_for_each(|name| visit(&name.as_str().into())),
                _ => Some(()),
            }?;
        }
        Some(())
    }
}

fn patterns_in(schema: &Value) -> usize {
    let for_names = schema["patternProperties"]
        .as_object()
        .map_or(0, |it| it.len());
    for_names + usize::from(schema["pattern"].is_string())
}

fn subschema(graph: &SchemaGraph<'_>, node: NodeId) -> Subschema {
    let (schema, edges) = (graph.node(node).contents(), graph.edges(node));
    // To learn what is unevaluated, the validator applies the neighbouring keywords again.
    let looks_back = edges.iter().any(|edge| {
        matches!(
            edge.keyword,
            Keyword::UnevaluatedProperties | Keyword::UnevaluatedItems
        )
    });
    let again = edges
        .iter()
        .filter(|edge| looks_back && edge.position == Position::Instance);
    let part = |position| match position {
        Position::Instance => Part::Whole,
        Position::Member(name) => Part::Member(name.to_owned()),
        Position::AnyMember => Part::EachMember,
        Position::MemberName => Part::EachName,
        Position::Item(place) => Part::Item(place),
        Position::AnyItem => Part::EachItem,
    };
    let listed = |key: &str| schema[key].as_array().map_or(0, Vec::len);
    Subschema {
        own_steps: 1
            + patterns_in(schema) * PATTERN_STEPS
            + listed("required")
            + (listed("enum") + edges.len()) / ITEMS_PER_STEP,
        applies: (edges.iter().chain(again))
            .map(|edge| (part(edge.position), edge.target.index()))
            .collect(),
    }
}
