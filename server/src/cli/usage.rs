//! `sutler usage`: instance-hours and estimated costs.

use anyhow::Result;
use reqwest::Method;
use serde_json::Value;
use sutler_api::{API_PREFIX, Timestamp};

use super::{
    context::Context,
    output::{self, items, text},
};

#[derive(clap::Args)]
pub struct Usage {
    /// The start: a date (midnight UTC) or an RFC 3339 time
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    from: Option<Timestamp>,
    /// The end [default: now]
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    to: Option<Timestamp>,
    /// Print CSV
    #[arg(long)]
    csv: bool,
}

fn parse_time(word: &str) -> Result<Timestamp, &'static str> {
    (word.parse())
        .or_else(|_| format!("{word}T00:00:00Z").parse())
        .map_err(|_| "give a date such as 2026-01-31, or a time such as 2026-01-31T09:00:00Z")
}

impl Usage {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let query = [
            ("from", self.from.map(|time| time.to_string())),
            ("to", self.to.map(|time| time.to_string())),
            (
                "namespace",
                context
                    .namespace_is_explicit
                    .then(|| context.namespace.clone()),
            ),
            ("format", self.csv.then(|| "csv".to_owned())),
        ];
        let request = client
            .request(Method::GET, &format!("{API_PREFIX}/usage"))
            .query(&query);
        if self.csv {
            return output::print(&client.send(request).await?.text().await?);
        }
        let usage = client.json(request).await?;
        let heading = [
            "namespace",
            "broker",
            "class",
            "plan",
            "hours",
            "estimated cost",
            "not estimated",
        ];
        context.show(&usage, || {
            output::table(&heading, items(&usage["items"]).iter().map(row))
        })
    }
}

fn row(line: &Value) -> Vec<String> {
    let rounded = |number: &Value| format!("{:.2}", number.as_f64().unwrap_or_default());
    let costs: Vec<_> = (line["estimatedCost"].as_object().into_iter().flatten())
        .map(|(currency, amount)| format!("{} {currency}", rounded(amount)))
        .collect();
    let other_units: Vec<_> = items(&line["notEstimated"]).iter().map(text).collect();
    let mut row = ["namespace", "broker", "class", "plan"]
        .map(|field| text(&line[field]))
        .to_vec();
    row.extend([
        rounded(&line["instanceHours"]),
        costs.join(", "),
        other_units.join(", "),
    ]);
    row
}
