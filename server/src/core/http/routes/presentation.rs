//! How objects are written into a reply: as stored, or as the rows of a kubectl table.

use axum::http::header;
use serde_json::{Value, json};
use sutler_api::{API_VERSION, KindInfo, ListMeta, Timestamp, table};

use crate::{
    core::{
        http::{
            call::Call,
            params::{Form, Param},
        },
        objects::PublicJson,
    },
    support::error::{Error, Result},
};

pub(super) const INCLUDE_OBJECT: Param = Param::new(
    "includeObject",
    Form::Text,
    "For kubectl's tables: `Object` puts the whole object in each row.",
);

#[derive(Clone, Copy)]
pub(super) struct Presentation {
    kind: &'static KindInfo,
    table: Option<TableStyle>,
}

#[derive(Clone, Copy)]
struct TableStyle {
    whole_objects: bool,
    now: Timestamp,
}

impl Presentation {
    pub fn asked_for(call: &Call, kind: &'static KindInfo) -> Self {
        let accepts = call
            .headers
            .get(header::ACCEPT)
            .and_then(|accept| accept.to_str().ok());
        let table = accepts
            .filter(|accept| accept.contains("as=Table"))
            .map(|_| TableStyle {
                whole_objects: call.params.text(&INCLUDE_OBJECT) == Some("Object"),
                now: call.app.registry.clock().now(),
            });
        Self { kind, table }
    }

    /// The same, with ages counted to `now`.
    pub fn at(self, now: Timestamp) -> Self {
        Self {
            table: self.table.map(|style| TableStyle { now, ..style }),
            ..self
        }
    }

    pub fn write_object(&self, object: &PublicJson, out: &mut Vec<u8>) -> Result<()> {
        if self.table.is_none() {
            return self.write_item(object, out);
        }
        self.open_list(out);
        self.write_item(object, out)?;
        let resource_version = object.revision.unwrap_or_default().to_string();
        Self::close_list(
            &ListMeta {
                resource_version,
                continue_: None,
            },
            out,
        )
    }

    /// An object, or a table, that has nothing but a version.
    pub fn bookmark(&self, revision: u64) -> Value {
        let metadata = json!({"resourceVersion": revision.to_string()});
        match self.table {
            None => {
                json!({"apiVersion": API_VERSION, "kind": self.kind.kind, "metadata": metadata})
            }
            Some(_) => {
                json!({"apiVersion": "meta.k8s.io/v1", "kind": "Table", "metadata": metadata, "rows": []})
            }
        }
    }

    pub fn open_list(&self, out: &mut Vec<u8>) {
        let opening = match self.table {
            None => format!(
                r#"{{"apiVersion":"{API_VERSION}","kind":"{}List","items":["#,
                self.kind.kind
            ),
            Some(_) => {
                let column = |name| json!({ "name": name, "type": "string", "format": if name == "Name" { "name" } else { "" } });
                let columns: Value = table::headings(self.kind).into_iter().map(column).collect();
                format!(
                    r#"{{"apiVersion":"meta.k8s.io/v1","kind":"Table","columnDefinitions":{columns},"rows":["#
                )
            }
        };
        out.extend_from_slice(opening.as_bytes());
    }

    pub fn write_item(&self, object: &PublicJson, out: &mut Vec<u8>) -> Result<()> {
        let Some(style) = self.table else {
            object.write_to(out);
            return Ok(());
        };
        let mut object: Value = object.parse()?;
        let cells = table::cells(self.kind, &object, style.now);
        if !style.whole_objects {
            object = json!({ "apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"] });
        }
        serde_json::to_writer(out, &json!({ "cells": cells, "object": object }))
            .map_err(Error::internal)
    }

    /// Metadata comes last, since only then is it known whether there is another page.
    pub fn close_list(metadata: &ListMeta, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(br#"],"metadata":"#);
        serde_json::to_writer(&mut *out, metadata).map_err(Error::internal)?;
        out.push(b'}');
        Ok(())
    }
}
