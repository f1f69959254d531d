//! The usage report.

use serde_json::{Value, json};
use sutler_api::Timestamp;

use crate::support::{Broker, Server, default_catalog, path};

#[tokio::test]
async fn usage_outlives_its_instance_keeps_old_prices_and_shows_only_the_callers_namespaces() {
    let mut catalog = default_catalog();
    catalog["services"][0]["plans"][1]["metadata"] = json!({"costs": [{"amount": {"usd": 48.0}, "unit": "DAILY"}, {"amount": {"usd": 1}, "unit": "1GB"}]});
    let (server, broker) = (Server::start().await, Broker::with_catalog(catalog));
    server.register("acme", &broker).await;
    server
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    server
        .patch(&path::instance("db"), json!({"spec": {"plan": "large"}}))
        .wait()
        .await
        .expect(200);
    server.remove(&path::instance("db")).await;
    broker.set_catalog(default_catalog());
    server
        .patch(
            &path::broker("acme"),
            json!({"spec": {"relistRequests": 1}}),
        )
        .wait()
        .await
        .expect(200);

    let report = server
        .get("usage?from=2020-01-01T00:00:00Z&to=2999-01-01T00:00:00Z")
        .await
        .items();
    let [large, small] = report.as_slice() else {
        panic!("{report:?}")
    };
    assert_eq!(
        (&large["plan"], &small["plan"]),
        (&json!("large"), &json!("small"))
    );
    let hours = large["instanceHours"].as_f64().unwrap();
    assert!((large["estimatedCost"]["usd"].as_f64().unwrap() / hours - 2.0).abs() < 1e-9);
    assert_eq!(large["notEstimated"], json!(["1GB"]));
    assert_eq!(
        server.get("usage").await.items(),
        report,
        "a deleted instance adds no more hours"
    );

    assert_eq!(
        server
            .account("in", "viewer", &["shop"])
            .await
            .get("usage")
            .await
            .items(),
        report
    );
    let outsider = server.account("out", "viewer", &["ops"]).await;
    assert_eq!(outsider.get("usage").await.items(), Vec::<Value>::new());
    outsider.get("usage?namespace=shop").await.refused(403, &[]);
    server
        .get("usage?from=yesterday")
        .await
        .refused(400, &["RFC 3339"]);
}

#[tokio::test]
async fn no_csv_cell_starts_a_formula() {
    let mut catalog = default_catalog();
    catalog["services"][0]["name"] = json!("=cmd|'/c calc'");
    catalog["services"][0]["plans"][0]["name"] = json!("+1,\"2\"\n@3");
    catalog["services"][0]["plans"][0]["metadata"] = json!({"costs": [{"amount": {"=x": 1}, "unit": "HOURLY"}, {"amount": {"usd": -1}, "unit": "-2"}]});
    let (server, broker) = (Server::start().await, Broker::with_catalog(catalog));
    server.register("acme", &broker).await;
    server
        .provision(
            "db",
            json!({"class": "=cmd|'/c calc'", "plan": "+1,\"2\"\n@3"}),
        )
        .await;

    let text = server.get("usage?format=csv").await.text;
    let rows: Vec<_> = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(text.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        (rows.len(), &rows[1][1], &rows[1][2]),
        (2, "'=cmd|'/c calc'", "'+1,\"2\"\n@3")
    );
    assert!(
        rows.iter()
            .flatten()
            .all(|cell| !cell.starts_with(['=', '+', '-', '@'])),
        "{text}"
    );
}

#[tokio::test]
async fn each_hour_is_estimated_at_the_price_of_its_time() {
    let priced = |usd: f64| {
        let mut catalog = default_catalog();
        catalog["services"][0]["plans"][1]["metadata"] =
            json!({"costs": [{"amount": {"usd": usd}, "unit": "HOURLY"}]});
        catalog
    };
    let (server, broker) = (Server::start().await, Broker::with_catalog(priced(1.0)));
    server.register("acme", &broker).await;
    let mut periods = Vec::new();
    for (round, usd) in [1.0, 3.0, 2.0].into_iter().enumerate() {
        broker.set_catalog(priced(usd));
        let relist = json!({"spec": {"relistRequests": round + 1}});
        server
            .patch(&path::broker("acme"), relist)
            .wait()
            .await
            .expect(200);
        let from = Timestamp::now();
        server
            .provision(
                &format!("db{round}"),
                json!({"class": "kv", "plan": "large"}),
            )
            .await;
        periods.push((from, Timestamp::now(), usd));
    }
    for (from, to, usd) in periods {
        let usage = &server
            .get(&format!("usage?from={from}&to={to}"))
            .await
            .items()[0];
        let rate = usage["estimatedCost"]["usd"].as_f64().unwrap()
            / usage["instanceHours"].as_f64().unwrap();
        assert!((rate - usd).abs() < 1e-6, "{rate} for {usd}");
    }
}
