//! Creating, replacing and patching, with preconditions, dry runs and waits.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Gate, Kind, Script, Server, path};

#[tokio::test]
async fn a_name_is_created_once_and_generated_names_differ() {
    let server = Server::start().await;
    let secrets = path::collection("secrets");
    let named = json!({"metadata": {"name": "one"}, "values": {"a": 1}});
    let racers = join_all((0..8).map(|_| server.post(&secrets, named.clone()).into_future())).await;
    let mut codes: Vec<_> = racers.iter().map(|reply| reply.status).collect();
    codes.sort_unstable();
    assert_eq!(codes, [201, 409, 409, 409, 409, 409, 409, 409]);

    for _ in 0..2 {
        server
            .post(&secrets, json!({"metadata": {"generateName": "gen-"}}))
            .await
            .expect(201);
    }
    assert_eq!(
        server
            .get(&secrets)
            .await
            .names()
            .iter()
            .filter(|name| name.starts_with("gen-"))
            .count(),
        2
    );
}

#[tokio::test]
async fn a_stale_version_or_generation_is_a_conflict() {
    let server = Server::start().await;
    let quota = json!({"namespaces": ["shop"], "limits": [{"max": 1}]});
    let created = server.create("quotas/q", quota).await;
    server.ready("quotas/q").await;

    server
        .put("quotas/q", created.clone())
        .await
        .refused(409, &["metadata.resourceVersion"]);
    let stale = json!({"metadata": {"resourceVersion": created["metadata"]["resourceVersion"]}});
    server
        .patch("quotas/q", stale.clone())
        .await
        .refused(409, &["StaleVersion"]);
    server
        .patch("quotas/q/status", stale)
        .await
        .refused(409, &["StaleVersion"]);

    let raise = json!({"spec": {"limits": [{"max": 2}]}});
    server
        .patch("quotas/q?ifGeneration=1", raise.clone())
        .await
        .expect(200);
    server
        .patch("quotas/q?ifGeneration=1", raise)
        .await
        .refused(409, &["ifGeneration"]);
    server
        .delete("quotas/q?ifGeneration=1")
        .await
        .refused(409, &["ifGeneration"]);
    server.delete("quotas/q?ifGeneration=2").await.expect(200);
    server
        .put("quotas/q", created)
        .await
        .refused(409, &["deleted"]);
}

#[tokio::test]
async fn concurrent_patches_are_never_lost_and_never_conflict() {
    let server = Server::start().await;
    let secret = path::secret("shared");
    server.put(&secret, json!({})).await.expect(201);
    let patch = |n: u32| {
        server
            .patch(&secret, json!({"values": {n.to_string(): n}}))
            .into_future()
    };
    let mut versions = std::collections::HashSet::new();
    for reply in join_all((0..64).map(patch)).await {
        versions.insert(reply.expect(200)["metadata"]["resourceVersion"].to_string());
    }
    assert_eq!(versions.len(), 64);
    assert_eq!(
        server.get(&secret).await.expect(200)["values"]
            .as_object()
            .unwrap()
            .len(),
        64
    );
}

#[tokio::test]
async fn a_dry_run_is_checked_like_any_write_and_stores_nothing() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let db = path::instance("db");
    let dry = format!("{db}?dryRun=All");
    server
        .put(&dry, json!({"spec": {"class": "kw", "plan": "small"}}))
        .await
        .refused(422, &["spec.class", "kv"]);
    let rehearsed = server
        .put(&dry, json!({"spec": {"class": "kv", "plan": "small"}}))
        .wait()
        .await
        .expect(201);
    assert_eq!(rehearsed["spec"]["resolved"]["planID"], "small-id");
    server.get(&db).await.refused(404, &[]);

    server
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    server
        .patch(&dry, json!({"spec": {"plan": "large"}}))
        .await
        .expect(200);
    server.delete(&dry).await.expect(202);
    server
        .delete(&db)
        .body("application/json", r#"{"dryRun": ["All"]}"#)
        .await
        .expect(202);
    server
        .delete(&format!("{db}?dryrun=All"))
        .await
        .refused(400, &["dryRun"]);
    server
        .delete(&format!("{db}?dryRun=true"))
        .await
        .refused(400, &["All"]);
    let kept = server.get(&db).await.expect(200);
    assert!(kept["metadata"]["generation"] == 1 && kept["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(broker.writes(), [Kind::Provision]);
}

#[tokio::test]
async fn wait_answers_with_the_verbs_code_or_202_or_424() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let small = json!({"spec": {"class": "kv", "plan": "small"}});
    let gate = Gate::new();
    broker.once(Kind::Provision, Script::normal().held(&gate));
    server
        .put(&path::instance("slow"), small.clone())
        .query("wait", 0)
        .await
        .expect(202);
    let waiting = tokio::spawn(server.get(&path::instance("slow")).wait().into_future());
    broker.received(Kind::Provision, 1).await;
    gate.open();
    assert_eq!(
        waiting.await.unwrap().expect(200)["status"]["latestReadyGeneration"],
        1
    );

    broker.once(
        Kind::Provision,
        Script::error(400, "no room in this region"),
    );
    server
        .put(&path::instance("bad"), small)
        .wait()
        .await
        .refused(424, &["no room in this region"]);
    server.get(&path::instance("bad")).await.expect(200);
    server
        .delete(&path::instance("bad"))
        .wait()
        .await
        .expect(200);
    server
        .get(&path::instance("slow"))
        .query("wait", 601)
        .await
        .refused(400, &["600"]);
}

#[tokio::test]
async fn the_routers_own_errors_are_statuses_too() {
    let server = Server::start().await;
    server
        .anonymous()
        .get("brokers")
        .await
        .refused(401, &["Bearer"]);
    server
        .with_token("wrong")
        .get("brokers")
        .await
        .refused(401, &[]);
    server
        .get("namespaces/shop/serviceinstance")
        .await
        .refused(404, &["serviceinstances"]);
    server.get("/nowhere").await.refused(404, &[]);
    server
        .get("namespaces/shop/secrets/x/status")
        .await
        .refused(404, &[]);
    server
        .get("namespaces/shop/secrets/x/revisions")
        .await
        .refused(404, &[]);
    let reply = server.post("serviceinstances", json!({})).await;
    reply.refused(405, &[]);
    assert!(reply.header("allow").unwrap().contains("GET"));
}

#[tokio::test]
async fn a_path_cannot_reach_into_another_namespace() {
    let server = Server::start().await;
    server
        .put(&path::secret("key"), json!({"values": {"a": 1}}))
        .await
        .expect(201);
    let outsider = server.account("outsider", "developer", &["other*"]).await;
    for path in [
        "namespaces//secrets/shop%2Fkey",
        "namespaces/other%2F..%2Fshop/secrets/key",
        "namespaces/other/secrets/%FF",
    ] {
        outsider.get(path).await.refused(404, &[]);
    }
    server
        .put("namespaces/Shop/secrets/key", json!({}))
        .await
        .refused(422, &["metadata.namespace"]);
}

#[tokio::test]
async fn a_name_is_known_to_be_taken_though_only_the_disk_holds_it() {
    let mut server = Server::start().await;
    let cases = [
        ("sound", "", "fine"),
        ("rehearsed", "?dryRun=All", "fine"),
        ("faulty", "", "not fine!"),
    ];
    for (name, ..) in cases {
        let kept = json!({"values": {"a": "kept"}});
        server.put(&path::secret(name), kept).await.expect(201);
    }
    server.restart().await;
    for (name, query, label) in cases {
        let body = json!({"metadata": {"name": name, "labels": {"a": label}}});
        let secrets = path::collection("secrets") + query;
        let reply = server.post(&secrets, body).await;
        reply.refused(409, &["already exists"]);
        let stored = server.get(&path::secret(name)).await.expect(200);
        assert_eq!(stored["values"]["a"], "kept");
    }
}
