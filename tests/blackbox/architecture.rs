//! Reads `server/src`, and fails when a folder uses what it should not know.

use std::{collections::BTreeMap, fs, path::Path};

use sutler_api::KINDS;

/// Each file's text, by its path under `server/src`.
type Sources = BTreeMap<String, String>;

/// They put the others together, so they may use any.
const TOP: [&str; 5] = ["features", "lib", "main", "program", "serve"];
/// They are compiled only into tests.
const TEST_ONLY: [&str; 2] = ["properties", "simulation"];

fn sources() -> Sources {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut sources, mut folders) = (Sources::new(), vec![root.clone()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "rs") {
                let name = path.strip_prefix(&root).unwrap().display().to_string();
                sources.insert(name, fs::read_to_string(path).unwrap());
            }
        }
    }
    sources
}

fn folder_of(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap()
}

/// The words and punctuation of a file, without its comments, strings and unit tests.
fn tokens(text: &str) -> Vec<&str> {
    let mut rest = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut tokens = Vec::new();
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    while let Some(first) = rest.chars().next() {
        let length = match rest.as_bytes() {
            [b'/', b'/', ..] => rest.find('\n').unwrap_or(rest.len()),
            [b'r', b'#', b'"', ..] => 3 + rest[3..].find("\"#").unwrap() + 2,
            [b'r', b'"', ..] => 2 + rest[2..].find('"').unwrap() + 1,
            [b'\'', b'\\', _, b'\'', ..] => 4,
            [b'\'', _, b'\'', ..] => 3,
            [b'"', string @ ..] => {
                let mut end = 0;
                while string[end] != b'"' {
                    end += if string[end] == b'\\' { 2 } else { 1 };
                }
                end + 2
            }
            _ if first.is_whitespace() => first.len_utf8(),
            bytes => {
                let length = match bytes {
                    [b':', b':', ..] => 2,
                    _ if is_word(first) => rest.find(|it| !is_word(it)).unwrap_or(rest.len()),
                    _ => first.len_utf8(),
                };
                tokens.push(&rest[..length]);
                length
            }
        };
        rest = &rest[length..];
    }
    tokens
}

/// The first names after `ROOT::`, where `tokens` starts: one, or those of a list in braces.
fn heads<'a>(tokens: &[&'a str]) -> Vec<&'a str> {
    let (mut heads, mut depth) = (Vec::new(), 0);
    for pair in tokens.windows(2) {
        depth += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        match (depth, pair[0]) {
            (0, "}") => break,
            (0, name) => return vec![name],
            (1, "{" | ",") if pair[1] != "}" => heads.push(pair[1]),
            _ => {}
        }
    }
    heads
}

/// The folders that a file names, by way of `crate` or of enough `super`s.
fn imports<'a>(path: &str, tokens: &[&'a str]) -> Vec<&'a str> {
    let depth = path.split('/').count() - usize::from(path.ends_with("/mod.rs"));
    let roots = [vec!["crate", "::"], ["super", "::"].repeat(depth)];
    (0..tokens.len())
        .flat_map(|at| {
            roots
                .iter()
                .filter_map(move |root| tokens[at..].strip_prefix(&root[..]))
        })
        .flat_map(heads)
        .collect()
}

/// The folder that each kind is stored by, and each method that a feature adds to a type of the core.
fn owners<'a>(files: &[(&'a str, Vec<&'a str>)], features: &[&str]) -> BTreeMap<&'a str, &'a str> {
    let mut owners = BTreeMap::new();
    for (path, tokens) in files
        .iter()
        .filter(|(path, _)| features.contains(&folder_of(path)))
    {
        let (mut depth, mut extends_core) = (0, false);
        for (at, token) in tokens.iter().enumerate() {
            depth += i32::from(*token == "{") - i32::from(*token == "}");
            match tokens[at..] {
                ["impl", "Persist", "for", kind, ..] => _ = owners.insert(kind, folder_of(path)),
                [
                    "impl",
                    "Txn" | "Writer" | "Registry" | "Pass" | "Actor",
                    "{",
                    ..,
                ] => extends_core = true,
                ["}", ..] if depth == 0 => extends_core = false,
                ["pub" | ")", "async", "fn", method, ..] | ["pub" | ")", "fn", method, ..]
                    if extends_core =>
                {
                    _ = owners.insert(method, folder_of(path))
                }
                _ => {}
            }
        }
    }
    owners
}

fn breaches(sources: &Sources) -> Vec<String> {
    let list = tokens(&sources["features.rs"]);
    let features: Vec<_> = (list.windows(4))
        .filter(|it| it[1..] == ["::", "feature", "("])
        .map(|it| it[0])
        .collect();
    let files: Vec<_> = (sources.iter())
        .filter(|(path, _)| {
            !TOP.contains(&folder_of(path)) && !TEST_ONLY.contains(&folder_of(path))
        })
        .filter(|(path, _)| !path.ends_with("tests.rs") && !path.contains("/tests/"))
        .map(|(path, text)| (path.as_str(), tokens(text)))
        .collect();
    let owners = owners(&files, &features);
    assert!(
        KINDS.iter().all(|kind| owners.contains_key(kind.kind)),
        "a kind has no feature"
    );

    let mut breaches = Vec::new();
    for (path, tokens) in &files {
        let folder = folder_of(path);
        let is_client = ["checker", "cli", "console", "demo"].contains(&folder);
        let mut allowed = vec![folder, "support"];
        match features.iter().position(|feature| *feature == folder) {
            Some(place) => {
                allowed.extend(["core", "osb", "drivers"].iter().chain(&features[..place]))
            }
            None if ["core", "drivers"].contains(&folder) => allowed.push("osb"),
            None if folder == "checker" => allowed.extend(["cli", "drivers", "osb"]),
            None => {}
        }
        for import in imports(path, tokens) {
            if !allowed.contains(&import) && !TEST_ONLY.contains(&import) {
                breaches.push(format!("{path} imports {import}"));
            }
        }
        let is_server = folder == "core" || features.contains(&folder);
        let from_api =
            (0..tokens.len()).filter_map(|at| tokens[at..].strip_prefix(&["sutler_api", "::"]));
        let kinds = from_api.flat_map(heads).filter(|_| !is_client);
        // The core may not use a kind's parts either, such as `BrokerSpec`.
        let kinds = kinds.map(
            |name| match KINDS.iter().find(|it| name.starts_with(it.kind)) {
                Some(kind) if folder == "core" => kind.kind,
                _ => name,
            },
        );
        if tokens.windows(3).any(|it| it == ["sutler_api", "::", "*"]) {
            breaches.push(format!("{path} imports every kind"));
        }
        let methods = tokens
            .windows(3)
            .filter(|it| is_server && it[0] == "." && it[2] == "(");
        for name in kinds.chain(methods.map(|it| it[1])) {
            if let Some(owner) = owners.get(name).filter(|owner| !allowed.contains(owner)) {
                breaches.push(format!("{path} uses {name}, which belongs to {owner}"));
            }
        }
        for it in tokens.windows(3) {
            // Drivers share the store's PostgreSQL client, which knows nothing of the store.
            let is_libpq =
                folder == "drivers" && it[0] == "sutler_store" && it[1..] == ["::", "libpq"];
            if it[0] == "sutler_store" && !is_libpq && ["osb", "drivers"].contains(&folder) {
                breaches.push(format!("{path} imports the store"));
            }
            if (it[1] == "HttpTransport" || it == ["reqwest", "::", "Client"]) && is_server {
                breaches.push(format!("{path} makes calls that do not pass the gate"));
            }
        }
    }
    breaches.dedup();
    breaches
}

#[test]
fn each_folder_uses_only_what_lies_below_it() {
    assert_eq!(breaches(&sources()), [""; 0]);
}

#[test]
fn each_kind_of_breach_is_caught() {
    let mut sources = sources();
    let planted = [
        (
            "catalog/bad.rs",
            "use crate::{core::{access, http}, services::binding};",
            "imports services",
        ),
        ("checker/bad.rs", "use crate::catalog;", "imports catalog"),
        (
            "cli/bad.rs",
            "fn a() { crate::osb::encode(\"\"); }",
            "imports osb",
        ),
        (
            "core/bad.rs",
            "use sutler_api::{Kind, Quota};",
            "uses Quota, which belongs to tenancy",
        ),
        (
            "core/deep/bad.rs",
            "use super::super::super::stacks;",
            "imports stacks",
        ),
        ("core/every.rs", "use sutler_api::*;", "imports every kind"),
        (
            "core/part.rs",
            "use sutler_api::StackStatus;",
            "uses Stack, which belongs to stacks",
        ),
        (
            "core/worse.rs",
            "fn a() { writer.record_event(); }",
            "uses record_event, which belongs to events",
        ),
        (
            "drivers/bad.rs",
            "use crate::core::objects;",
            "imports core",
        ),
        ("osb/bad.rs", "use sutler_store::Term;", "imports the store"),
        (
            "stacks/bad.rs",
            "use crate::osb::HttpTransport;",
            "makes calls that do not pass the gate",
        ),
        (
            "unlisted/mod.rs",
            "use crate::core::feature;",
            "imports core",
        ),
    ];
    sources.extend(planted.map(|(path, text, _)| (path.to_owned(), text.to_owned())));
    let expected = planted.map(|(path, _, breach)| format!("{path} {breach}"));
    assert_eq!(breaches(&sources), expected);
}
