//! The functions that an instrumented program calls. Their names start with `@`, so no source can spell them.
//!
//! `matches`, `replace` and `join` stand in for the library's, whose cost is a product of their operands' sizes
//! and so must be paid before the work is done.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{
    Context, ExecutionError, FunctionContext,
    common::{
        types::{CelBool, CelList, CelMap, CelString, CelUInt},
        value::{CowVal, Val},
    },
};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use regex_automata::meta::Regex;

use super::meter::{BYTES_PER_UNIT, Meter};

/// Pays for its operand, and gives it back.
pub const PAY: &str = "@pay";
/// Pays for every turn of a loop, given the range and the cost of one turn, and gives the range back.
pub const PAY_FOR_LOOP: &str = "@loop";
/// The library's functions that are replaced, each by the same name after `@`.
pub const REPLACED: [&str; 3] = ["matches", "replace", "join"];

const LARGEST_REGEX: usize = 4 << 20;
const CACHED_REGEXES: usize = 128;
const LARGEST_CACHED_REGEX: usize = 64 << 10;
const COST_PER_PATTERN_BYTE: usize = 500;
const REGEX_BYTES_PER_STATE: usize = 64;

type Outcome<'a, 'v> = Result<CowVal<'a, 'v>, ExecutionError>;
type Function =
    Box<dyn for<'a, 'v> Fn(&mut FunctionContext<'a, 'v>) -> Outcome<'a, 'v> + Send + Sync>;

pub fn install(context: &mut Context<'_, '_>, meter: &Arc<Meter>) {
    let metered = |function: for<'a, 'v> fn(
        &Meter,
        &mut FunctionContext<'a, 'v>,
    ) -> Outcome<'a, 'v>|
     -> Function {
        let meter = Arc::clone(meter);
        Box::new(move |call| function(&meter, call))
    };
    let (regex_meter, compiled) = (Arc::clone(meter), Mutex::default());
    let matches: Function = Box::new(move |call| matches(&regex_meter, &mut compiled.lock(), call));
    for (name, function) in [
        (PAY, metered(pay)),
        (PAY_FOR_LOOP, metered(pay_for_loop)),
        ("@replace", metered(replace)),
        ("@join", metered(join)),
        ("@matches", matches),
    ] {
        context
            .add_function(name, function)
            .expect("the library has no name that starts with @");
    }
}

fn pay<'a, 'v>(meter: &Meter, call: &mut FunctionContext<'a, 'v>) -> Outcome<'a, 'v> {
    let value = call.args.pop().ok_or_else(|| misuse(call))?;
    meter.spend_on(value.as_ref())?;
    Ok(value)
}

fn pay_for_loop<'a, 'v>(meter: &Meter, call: &mut FunctionContext<'a, 'v>) -> Outcome<'a, 'v> {
    let turn_cost = call
        .args
        .pop()
        .and_then(|cost| usize::try_from(*cost.downcast_ref::<CelUInt>()?.inner()).ok())
        .ok_or_else(|| misuse(call))?;
    let range = pay(meter, call)?;
    if let Some(list) = range.downcast_ref::<CelList>() {
        meter.spend(list.inner().len().saturating_mul(turn_cost))?;
    } else if let Some(map) = range.downcast_ref::<CelMap>() {
        meter.spend(map.inner().len().saturating_mul(turn_cost))?;
        // In hash order, a template would give another list at each run.
        let mut keys: Vec<_> = map.inner().keys().collect();
        keys.sort();
        let keys: Vec<Box<dyn Val + 'v>> = keys
            .into_iter()
            .map(|key| key.inner().clone_as_boxed())
            .collect();
        return Ok(CowVal::owned(CelList::from(keys)));
    }
    Ok(range)
}

/// It costs the same whether or not it was cached, so that an expression fails the same way each time.
fn regex(pattern: &str) -> Option<Arc<Regex>> {
    static COMPILED: LazyLock<Cache<String, Arc<Regex>>> =
        LazyLock::new(|| Cache::new(CACHED_REGEXES));
    COMPILED.get(pattern).or_else(|| {
        let config = (Regex::config().nfa_size_limit(Some(LARGEST_REGEX)))
            .hybrid_cache_capacity(LARGEST_CACHED_REGEX);
        let regex = Arc::new(Regex::builder().configure(config).build(pattern).ok()?);
        if regex.memory_usage() <= LARGEST_CACHED_REGEX {
            COMPILED.insert(pattern.to_owned(), regex.clone());
        }
        Some(regex)
    })
}

fn matches<'a, 'v>(
    meter: &Meter,
    compiled: &mut HashMap<String, Arc<Regex>>,
    call: &FunctionContext<'a, 'v>,
) -> Outcome<'a, 'v> {
    let [text, pattern] = texts(call)?;
    if !compiled.contains_key(pattern) {
        meter.spend(pattern.len().saturating_mul(COST_PER_PATTERN_BYTE))?;
        let built = regex(pattern);
        meter
            .spend(built.as_ref().map_or(LARGEST_REGEX, |it| it.memory_usage()) / BYTES_PER_UNIT)?;
        compiled.insert(pattern.to_owned(), built.ok_or_else(|| misuse(call))?);
    }
    let regex = compiled.get(pattern).ok_or_else(|| misuse(call))?;
    // At worst, every state is alive at every byte.
    let states = regex.memory_usage() / REGEX_BYTES_PER_STATE;
    meter.spend(states.saturating_mul(text.len()) / BYTES_PER_UNIT)?;
    Ok(CowVal::owned(CelBool::from(regex.is_match(text))))
}

fn replace<'a, 'v>(meter: &Meter, call: &mut FunctionContext<'a, 'v>) -> Outcome<'a, 'v> {
    let [text, from, to] = texts(call)?;
    let places = text.matches(from).count();
    meter.spend(places.saturating_mul(1 + to.len() / BYTES_PER_UNIT))?;
    Ok(CowVal::owned(CelString::from(text.replace(from, to))))
}

fn join<'a, 'v>(meter: &Meter, call: &mut FunctionContext<'a, 'v>) -> Outcome<'a, 'v> {
    let (list, separator) = match call.args.as_slice() {
        [list] => (list, Some("")),
        [list, separator] => (list, text_of(separator.as_ref())),
        _ => return Err(misuse(call)),
    };
    let items: Option<Vec<&str>> = list.downcast_ref::<CelList>().and_then(|list| {
        list.inner()
            .iter()
            .map(|item| text_of(item.as_ref()))
            .collect()
    });
    let (items, separator) = items.zip(separator).ok_or_else(|| misuse(call))?;
    meter.spend(items.len().saturating_mul(separator.len()) / BYTES_PER_UNIT)?;
    Ok(CowVal::owned(CelString::from(items.join(separator))))
}

fn texts<'c, const COUNT: usize>(
    call: &'c FunctionContext<'_, '_>,
) -> Result<[&'c str; COUNT], ExecutionError> {
    call.args
        .iter()
        .map(|argument| text_of(argument.as_ref()))
        .collect::<Option<Vec<_>>>()
        .and_then(|texts| texts.try_into().ok())
        .ok_or_else(|| misuse(call))
}

fn text_of<'b, 'v: 'b>(value: &'b (dyn Val + 'v)) -> Option<&'b str> {
    value.downcast_ref::<CelString>().map(CelString::inner)
}

fn misuse(call: &FunctionContext<'_, '_>) -> ExecutionError {
    call.error("")
}
