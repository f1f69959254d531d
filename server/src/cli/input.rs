//! Reading the user's files, folders and standard input, so that an error can name the file and line.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::support::document::{self, Syntax};

/// An object from a file.
pub struct Source {
    /// Such as `shop.yaml:12`.
    pub place: String,
    pub value: Value,
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn label(path: &Path) -> String {
    if is_stdin(path) {
        "standard input".to_owned()
    } else {
        path.display().to_string()
    }
}

/// A file's bytes, or standard input's for `-`.
fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = if is_stdin(path) {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        fs::read(path)
    };
    bytes.with_context(|| format!("cannot read {}", label(path)))
}

/// A file's text, without the line break that editors and `echo` end it with.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read(path)?;
    let text = document::decode(&bytes).with_context(|| label(path))?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

pub fn read_document(path: &Path) -> Result<Value> {
    document::parse(&read(path)?, syntax_of(path).unwrap_or(Syntax::Either))
        .with_context(|| label(path))
}

/// Every object in the given files and folders, with lists unpacked.
pub fn read_objects(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let mut files = Vec::new();
    for path in paths {
        if !is_stdin(path) && path.is_dir() {
            find_files(path, &mut files).with_context(|| format!("cannot read {}", label(path)))?;
        } else {
            files.push(path.clone());
        }
    }
    let mut sources = Vec::new();
    let mut faults = Vec::new();
    for file in files {
        let name = label(&file);
        match document::parse_all(&read(&file)?, syntax_of(&file).unwrap_or(Syntax::Either)) {
            Ok(documents) => {
                for document in documents {
                    unpack(
                        format!("{name}:{}", document.line),
                        document.value,
                        &mut sources,
                    );
                }
            }
            Err(error) => faults.push(format!("{name}: {error}")),
        }
    }
    refuse_if_any(&faults)?;
    ensure!(
        !sources.is_empty(),
        "the input holds no objects; of a folder, only .yaml, .yml and .json files are read"
    );
    Ok(sources)
}

/// Reports all faults of the input at once.
pub fn refuse_if_any(faults: &[String]) -> Result<()> {
    match faults {
        [] => Ok(()),
        [only] => bail!("{only}"),
        _ => bail!(
            "the input has {} faults:\n{}",
            faults.len(),
            faults.join("\n")
        ),
    }
}

fn syntax_of(path: &Path) -> Option<Syntax> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "json" => Some(Syntax::Json),
        "yaml" | "yml" => Some(Syntax::Yaml),
        _ => None,
    }
}

/// In name order. Hidden entries are skipped, and so are links to folders, which could loop.
fn find_files(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            find_files(&path, files)?;
        } else if syntax_of(&path).is_some() {
            files.push(path);
        }
    }
    Ok(())
}

fn unpack(place: String, mut value: Value, sources: &mut Vec<Source>) {
    let is_list = value["kind"]
        .as_str()
        .is_none_or(|kind| kind.ends_with("List"));
    if is_list && let Some(items @ Value::Array(_)) = value.get_mut("items") {
        value = items.take();
    }
    let Value::Array(items) = value else {
        return sources.push(Source { place, value });
    };
    for (number, item) in (1..).zip(items) {
        unpack(format!("{place}, item {number}"), item, sources);
    }
}
