//! An object as selectors see it. Only the levels that they name are parsed, and each once.

use std::{cell::OnceCell, collections::BTreeMap};

use serde_json::value::RawValue;

use crate::{
    core::objects::PublicJson,
    support::error::{Error, Result},
};

/// What a requirement of a selector is about.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Label(String),
    Field(String),
}

pub(super) struct Selectable<'a> {
    object: &'a PublicJson,
    fields: Fields<'a>,
}

type Fields<'a> = BTreeMap<String, Node<'a>>;

struct Node<'a> {
    json: &'a RawValue,
    fields: OnceCell<Fields<'a>>,
}

impl<'a> Selectable<'a> {
    pub fn new(object: &'a PublicJson) -> Result<Self> {
        let fields = fields_of(&object.json).map_err(Error::internal)?;
        Ok(Self { object, fields })
    }

    pub fn get(&self, subject: &Subject) -> Option<String> {
        match subject {
            Subject::Label(key) => self.label(key),
            Subject::Field(path) => Some(self.field(path)),
        }
    }

    pub fn label(&self, key: &str) -> Option<String> {
        self.text_at(["metadata", "labels", key].into_iter())
    }

    /// Empty if it is absent.
    pub fn field(&self, path: &str) -> String {
        match (path, self.object.revision) {
            ("metadata.resourceVersion", Some(revision)) => revision.to_string(),
            _ => self.text_at(path.split('.')).unwrap_or_default(),
        }
    }

    fn text_at<'p>(&self, mut path: impl Iterator<Item = &'p str>) -> Option<String> {
        let mut node = self.fields.get(path.next()?)?;
        for name in path {
            let parse = || fields_of(node.json.get().as_bytes()).unwrap_or_default();
            node = node.fields.get_or_init(parse).get(name)?;
        }
        let json = node.json.get();
        serde_json::from_str(json).unwrap_or_else(|_| Some(json.to_owned()))
    }
}

fn fields_of(json: &[u8]) -> serde_json::Result<Fields<'_>> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(json)?;
    let node = |json| Node {
        json,
        fields: OnceCell::new(),
    };
    Ok((fields.into_iter().map(|(name, json)| (name, node(json)))).collect())
}
