//! The usage report: records summed into instance-hours, and priced.

use std::collections::BTreeMap;

use serde_json::Value;
use sutler_api::{Role, Timestamp, Usage, UsageReport};

use super::{
    prices::{self, PriceChange},
    records::{UsageRecord, UsageRecords},
};
use crate::{
    core::{access::Actor, registry::Registry},
    support::{clock, error::Result},
};

const HOURS_IN_A_YEAR: f64 = 365.0 * 24.0;

impl Registry {
    /// The usage between two times, in the namespaces where `actor` has a role.
    pub async fn usage(
        &self,
        actor: &Actor,
        namespace: Option<&str>,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<UsageReport> {
        let view = self.view().await?;
        let mut sums = Sums {
            from,
            to: to.min(view.now()),
            running: None,
            price_changes: prices::changes(&view).await?,
            by_plan: BTreeMap::new(),
        };
        let mut records = UsageRecords::of(&view, namespace);
        while let Some(page) = records.next().await? {
            page.into_iter()
                .filter(|it| actor.has_role(Role::Viewer, &it.namespace))
                .for_each(|it| sums.add(it));
        }
        Ok(sums.finish())
    }
}

struct Sums {
    from: Timestamp,
    to: Timestamp,
    /// The last record seen, whose period has no end yet.
    running: Option<UsageRecord>,
    price_changes: Vec<PriceChange>,
    by_plan: BTreeMap<[String; 4], Usage>,
}

impl Sums {
    fn add(&mut self, record: UsageRecord) {
        let continues = self
            .running
            .as_ref()
            .is_some_and(|running| running.uid == record.uid);
        self.end_period(if continues { record.at } else { self.to });
        self.running = Some(record);
    }

    fn end_period(&mut self, end: Timestamp) {
        let Some(UsageRecord {
            at,
            namespace,
            rate: Some(rate),
            ..
        }) = self.running.take()
        else {
            return;
        };
        let (mut start, end, mut costs) = (at.max(self.from), end.min(self.to), &rate.costs);
        if end <= start {
            return;
        }
        let names = [
            namespace,
            rate.class.clone(),
            rate.plan.clone(),
            rate.broker.clone(),
        ];
        let usage = self.by_plan.entry(names).or_default();
        let changes = (self
            .price_changes
            .iter()
            .filter(|change| change.follows(&rate, at)))
        .map(|change| (change.at, &change.rate.costs));
        for (until, next_costs) in changes.chain([(end, &Value::Null)]) {
            let until = until.clamp(start, end);
            let hours = clock::between(start, until).as_secs_f64() / 3600.0;
            usage.instance_hours += hours;
            for cost in costs
                .as_array()
                .into_iter()
                .flatten()
                .filter(|_| hours > 0.0)
            {
                price(cost, hours, usage);
            }
            (start, costs) = (until, next_costs);
        }
    }

    fn finish(mut self) -> UsageReport {
        self.end_period(self.to);
        let named = |([namespace, class, plan, broker], usage): ([String; 4], Usage)| Usage {
            namespace,
            class,
            plan,
            broker,
            ..usage
        };
        UsageReport {
            from: self.from,
            to: self.to,
            items: self.by_plan.into_iter().map(named).collect(),
        }
    }
}

fn price(cost: &Value, hours: f64, usage: &mut Usage) {
    let unit = cost["unit"].as_str().unwrap_or("no unit");
    let amounts = cost["amount"].as_object().and_then(|amounts| {
        // Past this a sum could overflow, and JSON has no infinity.
        let sane = |amount: &Value| {
            amount
                .as_f64()
                .filter(|amount| (0.0..1e100).contains(amount))
        };
        amounts
            .iter()
            .map(|(currency, amount)| Some((currency.to_lowercase(), sane(amount)?)))
            .collect::<Option<Vec<_>>>()
    });
    match hours_in(unit).zip(amounts) {
        Some((period, amounts)) => {
            for (currency, amount) in amounts {
                *usage.estimated_cost.entry(currency).or_default() += amount * hours / period;
            }
        }
        None if usage.not_estimated.iter().any(|listed| listed == unit) => {}
        None => usage.not_estimated.push(unit.to_owned()),
    }
}

fn hours_in(unit: &str) -> Option<f64> {
    match unit.trim().to_lowercase().trim_start_matches("per ") {
        "hourly" | "hour" => Some(1.0),
        "daily" | "day" => Some(24.0),
        "weekly" | "week" => Some(7.0 * 24.0),
        "monthly" | "month" => Some(HOURS_IN_A_YEAR / 12.0),
        "yearly" | "year" | "annually" => Some(HOURS_IN_A_YEAR),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tenancy::usage::records::Rate;

    fn hour(hour: i64) -> Timestamp {
        Timestamp::from_second(hour * 3600).unwrap()
    }

    /// An instance's uid, the hour, and the plan and costs that it is on from then.
    type Step<'a> = (&'a str, i64, Option<(&'a str, Value)>);

    fn report(from: i64, to: i64, records: &[Step]) -> Vec<Usage> {
        let mut sums = Sums {
            from: hour(from),
            to: hour(to),
            running: None,
            price_changes: Vec::new(),
            by_plan: BTreeMap::new(),
        };
        for (uid, at, plan) in records.iter().cloned() {
            let rate = plan.map(|(plan, costs)| Rate {
                version: None,
                broker: "acme".into(),
                class: "kv".into(),
                plan: plan.into(),
                costs,
            });
            sums.add(UsageRecord {
                at: hour(at),
                namespace: "shop".into(),
                name: uid.into(),
                uid: uid.into(),
                rate,
            });
        }
        sums.finish().items
    }

    #[test]
    fn only_the_hours_inside_the_period_count_and_each_goes_to_its_plan() {
        let on = |plan| Some((plan, Value::Null));
        let records = [
            ("a", 0, on("small")),
            ("a", 12, on("large")),
            ("a", 15, None),
            ("b", 18, on("small")),
            ("c", 30, on("huge")),
        ];
        let hours: Vec<_> = report(10, 20, &records)
            .into_iter()
            .map(|usage| (usage.plan, usage.instance_hours))
            .collect();
        assert_eq!(
            hours,
            [("large".to_owned(), 3.0), ("small".to_owned(), 2.0 + 2.0)]
        );
    }

    #[test]
    fn prices_by_time_are_summed_per_currency_and_others_are_listed() {
        let costs = json!([
            {"amount": {"usd": 730, "eur": 73}, "unit": "MONTHLY"},
            {"amount": {"USD": 24}, "unit": "daily"},
            {"amount": {"usd": 1}, "unit": "1GB of messages"},
            {"amount": "ask us", "unit": "YEARLY"},
        ]);
        let [usage] = report(0, 10, &[("a", 0, Some(("small", costs)))])
            .try_into()
            .unwrap();
        assert_eq!(
            usage.estimated_cost,
            BTreeMap::from([("eur".to_owned(), 1.0), ("usd".to_owned(), 20.0)])
        );
        assert_eq!(usage.not_estimated, ["1GB of messages", "YEARLY"]);
    }
}
