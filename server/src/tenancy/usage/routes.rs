//! The usage report, as JSON or CSV.

use std::collections::BTreeSet;

use axum::{
    http::{Method, StatusCode},
    response::Response,
};
use sutler_api::{Kind, ObjectKey, ServiceInstance, Timestamp, UsageReport, names};

use crate::{
    core::{
        access::{Permission, Readers},
        http::{
            call::Call,
            params::{Form, Param},
            reply,
            route::{Route, api_path, text_schema},
        },
    },
    support::error::{Error, Result},
};

const FROM: Param = Param::new(
    "from",
    Form::Time,
    "The start of the period. Default: the beginning.",
);
const TO: Param = Param::new("to", Form::Time, "The end of the period. Default: now.");
const NAMESPACE: Param = Param::new("namespace", Form::Text, "Report on this namespace alone.");
const FORMAT: Param = Param::new("format", Form::Choice(&["json", "csv"]), "Default: `json`.");

pub fn routes() -> Vec<Route> {
    vec![
        Route::guarded(
            Method::GET,
            api_path("usage"),
            "getUsage",
            Permission::AnyAccount,
            report,
        )
        .described(
            "Report usage",
            "Sums instance-hours by namespace, class and plan, in the caller's namespaces.",
        )
        .params(&[FROM, TO, NAMESPACE, FORMAT])
        .gives::<UsageReport>(200, "The report.")
        .gives_as(200, "", "text/csv", text_schema),
    ]
}

async fn report(call: Call) -> Result<Response> {
    let from = call.params.value(&FROM).unwrap_or(Timestamp::UNIX_EPOCH);
    let to = call.params.value(&TO).unwrap_or(Timestamp::MAX);
    if to < from {
        return Err(TO.refuse("must not be before from"));
    }
    let namespace = call.params.text(&NAMESPACE);
    if let Some(namespace) = namespace {
        if !names::is_namespace(namespace) {
            return Err(NAMESPACE.refuse("must be one namespace"));
        }
        Permission::Read(ServiceInstance::INFO, Readers::VIEWERS)
            .require(call.actor(), &ObjectKey::new(namespace, ""))?;
    }
    let report = call
        .app
        .registry
        .usage(call.actor(), namespace, from, to)
        .await?;
    match call.params.text(&FORMAT) {
        Some("csv") => Ok(reply::typed(
            StatusCode::OK,
            "text/csv; charset=utf-8",
            as_csv(&report).map_err(Error::internal)?,
        )),
        _ => reply::json(StatusCode::OK, &report),
    }
}

/// A row for each plan in each namespace, and a column for each currency.
fn as_csv(report: &UsageReport) -> csv::Result<Vec<u8>> {
    let currencies: BTreeSet<_> = report
        .items
        .iter()
        .flat_map(|usage| usage.estimated_cost.keys())
        .collect();
    let mut table = csv::Writer::from_writer(Vec::new());
    let headings = ["namespace", "class", "plan", "broker", "instanceHours"].map(str::to_owned);
    let costs = currencies
        .iter()
        .map(|currency| format!("estimatedCost.{currency}"));
    table.write_record(
        headings
            .into_iter()
            .chain(costs)
            .chain(["notEstimated".to_owned()]),
    )?;
    for usage in &report.items {
        let names =
            [&usage.namespace, &usage.class, &usage.plan, &usage.broker].map(|name| inert(name));
        let costs = currencies.iter().map(|currency| {
            usage
                .estimated_cost
                .get(*currency)
                .map(f64::to_string)
                .unwrap_or_default()
        });
        let others = inert(&usage.not_estimated.join(" | "));
        table.write_record(
            names
                .into_iter()
                .chain([usage.instance_hours.to_string()])
                .chain(costs)
                .chain([others]),
        )?;
    }
    table
        .into_inner()
        .map_err(|fault| fault.into_error().into())
}

/// Text that no spreadsheet takes for a formula.
fn inert(text: &str) -> String {
    let is_risky =
        text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_risky {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}
