//! Order, selectors and paging.

use serde_json::json;

use crate::support::{Server, path};

#[tokio::test]
async fn selectors_choose_by_label_and_by_field() {
    let server = Server::start().await;
    for (namespace, name, labels) in [
        ("shop", "c", json!({"tier": "gold"})),
        ("shop", "ab", json!({})),
        ("shop", "a", json!({"tier": "silver", "zone": "eu"})),
        ("ops", "z", json!({"tier": "gold"})),
    ] {
        server
            .put(
                &format!("namespaces/{namespace}/secrets/{name}"),
                json!({"metadata": {"labels": labels}}),
            )
            .await
            .expect(201);
    }
    let shop = path::collection("secrets");
    for (collection, parameter, selector, names) in [
        (shop.as_str(), "labelSelector", "", &["a", "ab", "c"][..]),
        (
            &shop,
            "labelSelector",
            "tier in (gold, silver),!zone",
            &["c"],
        ),
        (&shop, "labelSelector", "tier!=gold", &["a", "ab"]),
        (&shop, "fieldSelector", "metadata.name=a", &["a"]),
        ("secrets", "labelSelector", "tier=gold", &["z", "c"]),
        (
            "secrets",
            "fieldSelector",
            "metadata.namespace!=shop",
            &["z"],
        ),
    ] {
        assert_eq!(
            server
                .get(collection)
                .query(parameter, selector)
                .await
                .names(),
            names,
            "{selector}"
        );
    }
    server
        .get(&shop)
        .query("labelSelector", "tier in gold")
        .await
        .refused(400, &["labelSelector"]);
    server
        .get(&shop)
        .query("fieldSelector", "values.password=x")
        .await
        .refused(400, &["fieldSelector"]);
    server
        .get(&shop)
        .query("continue", "junk")
        .await
        .refused(400, &["continue"]);
}

#[tokio::test]
async fn paging_neither_repeats_nor_skips_and_a_watch_then_misses_nothing() {
    let server = Server::start().await;
    let secrets = path::collection("secrets");
    let lasting: Vec<_> = (10..19).map(|n| format!("s{n}")).collect();
    for name in &lasting {
        server.put(&path::secret(name), json!({})).await.expect(201);
    }
    let (mut seen, mut added, mut token) = (Vec::new(), Vec::new(), String::new());
    let version = loop {
        let page = server
            .get(&secrets)
            .query("limit", 3)
            .query("continue", &token)
            .await;
        seen.extend(page.names());
        let Some(next) = page.body["metadata"]["continue"].as_str() else {
            break page.body["metadata"]["resourceVersion"]
                .as_str()
                .unwrap()
                .to_owned();
        };
        token = next.to_owned();
        added.push(format!("a{}", added.len()));
        server
            .put(&path::secret(added.last().unwrap()), json!({}))
            .await
            .expect(201);
    };
    assert_eq!(seen, lasting);
    assert_eq!(
        added.len(),
        2,
        "a last page that is exactly full has no token"
    );

    let mut watch = server
        .watch(&format!("{secrets}?resourceVersion={version}"))
        .await;
    for name in added {
        assert_eq!(watch.next().await["object"]["metadata"]["name"], name);
    }
}

#[tokio::test]
async fn later_pages_show_the_version_of_the_first_or_answer_410() {
    let mut server = Server::builder().on_sled().start().await;
    let put = async |server: &Server, name, n: u8| {
        let reply = server
            .put(&path::secret(name), json!({"values": {"n": n}}))
            .await;
        assert!(reply.status < 300);
    };
    for name in ["a", "b", "d"] {
        put(&server, name, 1).await;
    }
    let first = server.get("secrets?limit=1").await.expect(200);
    let [token, version] =
        ["continue", "resourceVersion"].map(|it| first["metadata"][it].as_str().unwrap());
    server.remove(&path::secret("b")).await;
    put(&server, "c", 2).await;
    put(&server, "d", 2).await;

    let rest = server.get("secrets").query("continue", token).await;
    assert_eq!(rest.names(), ["b", "d"]);
    assert_eq!(rest.items()[1]["values"]["n"], 1);
    assert_eq!(rest.body["metadata"]["resourceVersion"], version);
    let at = |how: &str| {
        server.get(&format!(
            "secrets?resourceVersion={version}&resourceVersionMatch={how}"
        ))
    };
    assert_eq!(at("Exact").await.names(), ["a", "b", "d"]);
    assert_eq!(at("NotOlderThan").await.names(), ["a", "c", "d"]);
    server
        .get("secrets?resourceVersionMatch=Exact")
        .await
        .refused(400, &["needs a resourceVersion"]);

    server.restart().await;
    server
        .get("secrets")
        .query("continue", token)
        .await
        .refused(410, &["list again"]);
}

#[tokio::test]
async fn a_list_larger_than_one_chunk_arrives_whole() {
    let server = Server::start().await;
    for n in 0..6 {
        server
            .put(
                &path::secret(&format!("s{n}")),
                json!({"values": {"text": "x".repeat(400_000)}}),
            )
            .await
            .expect(201);
    }
    assert_eq!(
        server.get("secrets").await.names(),
        ["s0", "s1", "s2", "s3", "s4", "s5"]
    );
}
