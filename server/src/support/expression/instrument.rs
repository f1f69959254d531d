//! Rewrites a parsed expression so that it pays for its work, and notes what it reads.
//!
//! Two payments bound all work. Each node has a fixed price, which a loop pays for all its turns before the first.
//! Each operand that could be copied or compared is paid for by its size before that happens.

use std::mem;

use cel::{
    IdedExpr,
    common::ast::{
        CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, SelectExpr, operators,
    },
};

use super::{
    error::ExpressionError,
    functions::{PAY, PAY_FOR_LOOP, REPLACED},
    meter::{BYTES_PER_UNIT, NODE_COST},
};

/// Each takes time and memory in proportion to its operands.
const LINEAR_FUNCTIONS: &[&str] = &[
    "bool",
    "bytes",
    "charAt",
    "contains",
    "double",
    "duration",
    "dyn",
    "endsWith",
    "hasValue",
    "int",
    "lowerAscii",
    "or",
    "orValue",
    "size",
    "split",
    "startsWith",
    "string",
    "substring",
    "timestamp",
    "trim",
    "type",
    "uint",
    "upperAscii",
    "value",
];
const TYPE_NAMES: &[&str] = &[
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "string",
    "type",
    "uint",
];
/// They pass operands on without looking inside them.
const CONTROL_OPERATORS: &[&str] = &[
    operators::CONDITIONAL,
    operators::LOGICAL_AND,
    operators::LOGICAL_OR,
    operators::LOGICAL_NOT,
    operators::NOT_STRICTLY_FALSE,
];
const LOOKUP_OPERATORS: &[&str] = &[
    operators::INDEX,
    operators::OPT_INDEX,
    operators::OPT_SELECT,
];

/// A variable that an expression names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Read {
    pub variable: String,
    /// `size` for `params.size`; none if the variable is used whole.
    pub field: Option<String>,
}

#[derive(Debug)]
pub struct Program {
    pub source: String,
    pub tree: IdedExpr,
    pub reads: Vec<Read>,
    /// Each is a variable and fields below it, of which the last is used whole.
    pub paths: Vec<Vec<String>>,
    /// The price of its nodes, each taken once.
    pub cost: usize,
    pub depth: usize,
}

impl Program {
    pub fn new(source: &str, mut tree: IdedExpr) -> Result<Self, ExpressionError> {
        let mut rewriter = Rewriter::default();
        rewriter.operand(&mut tree)?;
        Ok(Self {
            source: source.to_owned(),
            tree,
            reads: rewriter.reads,
            paths: rewriter.paths,
            cost: rewriter.cost,
            depth: rewriter.deepest,
        })
    }
}

#[derive(Default)]
struct Rewriter {
    reads: Vec<Read>,
    paths: Vec<Vec<String>>,
    /// Whether the node is part of a path that has been noted.
    is_in_path: bool,
    /// The variables of the enclosing loops.
    bound: Vec<String>,
    cost: usize,
    depth: usize,
    deepest: usize,
}

type Rewritten = Result<(), ExpressionError>;

impl Rewriter {
    /// A node whose whole value is used.
    fn operand(&mut self, node: &mut IdedExpr) -> Rewritten {
        self.visit(node)?;
        // A list or map has paid item by item. The interpreter appends to a loop's
        // accumulator in place only while it sees the bare `@result + [item]`.
        let is_paid = matches!(&node.expr, Expr::List(_) | Expr::Map(_))
            || matches!(&node.expr, Expr::Ident(name) if name.starts_with('@'));
        if !is_paid {
            wrap(node, PAY, None);
        }
        Ok(())
    }

    /// A node of which one field or item is used. A path into a variable copies nothing, so its size is free.
    fn container(&mut self, node: &mut IdedExpr, field: Option<&str>) -> Rewritten {
        match &node.expr {
            Expr::Ident(name) => {
                self.note(name, field);
                self.paths
                    .extend((!self.is_in_path).then(|| vec![name.clone()]));
                Ok(())
            }
            Expr::Select(_) => self.visit(node),
            Expr::Call(call) if call.func_name == operators::INDEX => self.visit(node),
            _ => self.operand(node),
        }
    }

    fn visit(&mut self, node: &mut IdedExpr) -> Rewritten {
        self.cost += NODE_COST;
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        select_for_literal_index(node);
        let was_in_path = self.is_in_path;
        if !was_in_path && let Some(path) = path_of(node) {
            self.paths.push(path);
            self.is_in_path = true;
        }
        match &mut node.expr {
            Expr::Literal(_) => {}
            Expr::Ident(name) => self.note(name, None),
            Expr::Select(select) => {
                self.cost += select.field.len() / BYTES_PER_UNIT;
                self.container(&mut select.operand, Some(&select.field))?;
            }
            Expr::Call(call) => self.call(call)?,
            Expr::Comprehension(comprehension) => self.comprehension(comprehension)?,
            Expr::List(list) => {
                for element in &mut list.elements {
                    self.operand(element)?;
                }
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else {
                        return Err(no_messages());
                    };
                    self.operand(&mut entry.key)?;
                    self.operand(&mut entry.value)?;
                }
            }
            Expr::Struct(_) | Expr::Unspecified => return Err(no_messages()),
        }
        self.is_in_path = was_in_path;
        self.depth -= 1;
        Ok(())
    }

    fn call(&mut self, call: &mut CallExpr) -> Rewritten {
        let name = call.func_name.as_str();
        if CONTROL_OPERATORS.contains(&name) {
            return call.args.iter_mut().try_for_each(|it| self.visit(it));
        }
        if LOOKUP_OPERATORS.contains(&name)
            && let [container, key] = call.args.as_mut_slice()
        {
            self.container(container, literal_text(key))?;
            return self.operand(key);
        }
        let is_operator =
            name == operators::IN || name.ends_with('_') && !name.contains(char::is_alphanumeric);
        if REPLACED.contains(&name) {
            call.func_name.insert(0, '@');
            call.args
                .splice(..0, call.target.take().map(|target| *target));
        } else if !is_operator && !LINEAR_FUNCTIONS.contains(&name) {
            let known = LINEAR_FUNCTIONS.iter().chain(&REPLACED).copied();
            return Err(ExpressionError::new(format!(
                "there is no function {name:?}; {}",
                sutler_api::suggestion(name, known).unwrap_or_default()
            )));
        }
        let target = call.target.as_deref_mut();
        target
            .into_iter()
            .chain(&mut call.args)
            .try_for_each(|it| self.operand(it))
    }

    fn comprehension(&mut self, comprehension: &mut ComprehensionExpr) -> Rewritten {
        self.visit(&mut comprehension.iter_range)?;
        let cost_before = self.cost;
        self.bound.push(comprehension.iter_var.clone());
        self.visit(&mut comprehension.loop_cond)?;
        self.visit(&mut comprehension.loop_step)?;
        self.bound.pop();
        let turn_cost = LiteralValue::UInt(((self.cost - cost_before) as u64).into());
        wrap(&mut comprehension.iter_range, PAY_FOR_LOOP, Some(turn_cost));
        Ok(())
    }

    fn note(&mut self, name: &str, field: Option<&str>) {
        let is_local = name.starts_with('@') || self.bound.iter().any(|bound| bound == name);
        let read = Read {
            variable: name.to_owned(),
            field: field.map(str::to_owned),
        };
        if !is_local && !TYPE_NAMES.contains(&name) && !self.reads.contains(&read) {
            self.reads.push(read);
        }
    }
}

/// The names in a node such as `object.spec.plan`.
fn path_of(node: &IdedExpr) -> Option<Vec<String>> {
    match &node.expr {
        Expr::Ident(name) => Some(vec![name.clone()]),
        Expr::Select(select) => {
            let mut path = path_of(&select.operand)?;
            path.push(select.field.clone());
            Some(path)
        }
        _ => None,
    }
}

/// Turns `params["a-b"]` into a selection, so that an unset field reads the same either way.
fn select_for_literal_index(node: &mut IdedExpr) {
    if let Expr::Call(call) = &mut node.expr
        && call.func_name == operators::INDEX
        && let [container, key] = call.args.as_mut_slice()
        && matches!(container.expr, Expr::Ident(_))
        && let Some(field) = literal_text(key)
    {
        node.expr = Expr::Select(SelectExpr {
            field: field.to_owned(),
            operand: Box::new(mem::take(container)),
            test: false,
        });
    }
}

fn literal_text(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn wrap(node: &mut IdedExpr, function: &str, extra: Option<LiteralValue>) {
    let extra = extra.map(|literal| IdedExpr {
        id: node.id,
        expr: Expr::Literal(literal),
    });
    node.expr = Expr::Call(CallExpr {
        func_name: function.to_owned(),
        target: None,
        args: [mem::take(node)].into_iter().chain(extra).collect(),
    });
}

fn no_messages() -> ExpressionError {
    ExpressionError::new("messages cannot be built here; write a map such as {\"key\": 1}")
}
