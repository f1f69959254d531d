//! `http` tasks. Every host here, allowed or not, is a mock on loopback.

use super::*;

/// Installs a Stack whose `backup` makes this call.
async fn with_hook(shop: &Shop, http: Value) {
    shop.install(json!({"tasks": {"hook": {"http": http}}}))
        .await;
}

/// Sets the parameter `note`, which reruns `deploy`, and then runs `backup`.
async fn back_up_with(shop: &Shop, note: &str) -> Reply {
    shop.patch(EU, json!({"spec": {"parameters": {"note": note}}}))
        .wait()
        .await
        .expect(200);
    trigger(shop, "backup").wait().await
}

#[tokio::test]
async fn a_call_is_retried_under_one_key_and_a_new_run_has_another() {
    let shop = Shop::open().await;
    with_hook(&shop, json!({})).await;
    let elsewhere = Script::status(307).header("location", &shop.url_of("/elsewhere"));
    for script in [
        Script::status(500),
        Script::status(408),
        Script::status(429),
        Script::drop_connection(),
        elsewhere,
        Script::status(202),
    ] {
        shop.broker.once(Kind::Other, script);
    }
    for _ in 0..2 {
        trigger(&shop, "backup").wait().await.expect(200);
    }
    assert_eq!(shop.called_paths(), ["/hook"; 8]);
    let calls = shop.broker.calls(Kind::Other);
    let is_first_key: Vec<_> = calls
        .iter()
        .map(|it| it.headers["idempotency-key"] == calls[0].headers["idempotency-key"])
        .collect();
    assert_eq!(
        is_first_key,
        [true, true, true, true, true, true, true, false]
    );
}

#[tokio::test]
async fn a_202_is_polled_at_its_location_also_after_a_restart() {
    let mut shop = Shop::open().await;
    with_hook(
        &shop,
        json!({"headers": {"X-Token": "${stack.name}"}, "body": {"a": 1}}),
    )
    .await;
    shop.broker.once(
        Kind::Other,
        Script::status(202).header("location", "/jobs/1"),
    );
    shop.broker.always(Kind::Other, Script::status(202));
    trigger(&shop, "backup").await.expect(200);
    shop.broker.received(Kind::Other, 3).await;
    shop.server.kill();
    shop.broker.always(Kind::Other, Script::status(204));
    shop.server.restart().await;
    until_statuses(&shop, "backup", &["COMPLETE"; 2]).await;

    let calls = shop.broker.calls(Kind::Other);
    assert_eq!(
        (&*calls[0].method, &*calls[0].headers["content-type"]),
        ("POST", "application/json")
    );
    for poll in &calls[1..] {
        assert_eq!(
            [
                &poll.method,
                &poll.path,
                &poll.text,
                &poll.headers["x-token"]
            ],
            ["GET", "/jobs/1", "", "eu"]
        );
    }
}

#[tokio::test]
async fn only_allowed_hosts_are_called_and_headers_stay_with_their_own() {
    let shop = Shop::open().await;
    let (allowed, barred) = (Broker::start(), Broker::start());
    allowed.always(Kind::Other, Script::status(200));
    let hosts = [&shop.broker, &allowed].map(|it| it.url().replace("http://", ""));
    shop.install(json!({
        "allowedHosts": hosts,
        "tasks": {"hook": {"http": {"headers": {"Authorization": "mine"}}}, "stray": {"http": {"url": barred.url()}}},
        "plans": {"stray": steps(&["stray"])},
    }))
    .await;
    trigger(&shop, "stray")
        .wait()
        .await
        .refused(424, &["allowedHosts"]);
    shop.broker.once(
        Kind::Other,
        Script::status(202).header("location", &barred.url()),
    );
    trigger(&shop, "backup")
        .wait()
        .await
        .refused(424, &["Location", "allowedHosts"]);
    assert!(barred.log().is_empty());

    shop.broker.once(
        Kind::Other,
        Script::status(202).header("location", &allowed.url()),
    );
    trigger(&shop, "backup").wait().await.expect(200);
    assert!(!allowed.log()[0].headers.contains_key("authorization"));
}

#[tokio::test]
async fn a_parameter_is_only_data_in_a_url_a_header_and_a_body() {
    let shop = Shop::open().await;
    shop.broker
        .set_bind_result(json!({"credentials": {"uri": shop.url_of("/base")}}));
    let url = "${credentials.app.uri + '/' + params.note}/end?q=${params.note}";
    with_hook(&shop, json!({"url": url, "headers": {"X-Note": "${params.note}"}, "body": {"note": "is ${params.note}"}})).await;

    let note = "../a b?c=d&e#\"${stack.name}\"@%";
    back_up_with(&shop, note).await.expect(200);
    let call = &shop.broker.calls(Kind::Other)[0];
    assert_eq!(
        call.path,
        "/base/..%2Fa%20b%3Fc%3Dd%26e%23%22%24%7Bstack.name%7D%22%40%25/end"
    );
    assert_eq!(json!(call.query), json!({"q": note}));
    assert_eq!(call.headers["x-note"], note);
    assert_eq!(call.body, json!({"note": format!("is {note}")}));

    back_up_with(&shop, "..")
        .await
        .refused(424, &["path segment"]);
    back_up_with(&shop, "a\r\nX-Added: b")
        .await
        .refused(424, &["X-Note", "line breaks"]);
    assert_eq!(shop.broker.count(Kind::Other), 1);
}

#[tokio::test]
async fn a_parameter_chooses_among_the_allowed_hosts_where_the_url_leaves_room() {
    let shop = Shop::open().await;
    let url = shop.broker.url().replace("127.0.0.1", "${params.note}");
    with_hook(&shop, json!({"url": format!("{url}/hook")})).await;
    back_up_with(&shop, "localhost")
        .await
        .refused(424, &["allowedHosts"]);
    back_up_with(&shop, "127.0.0.1").await.expect(200);
    assert_eq!(shop.called_paths(), ["/hook"]);
}

#[tokio::test]
async fn a_parameter_cannot_lengthen_the_host_or_port_before_it() {
    let shop = Shop::open().await;
    let url = shop.broker.url();
    let (start, last_digit) = url.split_at(url.len() - 1);
    with_hook(&shop, json!({"url": format!("{start}${{params.note}}")})).await;
    back_up_with(&shop, last_digit)
        .await
        .refused(424, &["cannot lengthen the host"]);
    assert_eq!(shop.broker.count(Kind::Other), 0);
}

#[tokio::test]
async fn a_4xx_is_fatal_and_no_credential_reaches_status_events_or_logs() {
    let shop = Shop::open().await;
    let (token, part) = ("first-half.second-half", "SECOND-HALF");
    shop.broker.set_bind_result(
        json!({"credentials": {"uri": shop.url_of("/private-path"), "token": token}}),
    );
    let http = json!({"url": "${credentials.app.uri}", "headers": {"Authorization": "Bearer ${credentials.app.token.split('.')[1].upperAscii()}"}});
    shop.install(json!({
        "resources": {"app": {"spec": {"secretTransforms": [{"removeKey": {"key": "token"}}]}}},
        "tasks": {"hook": {"http": http}, "bad": {"http": {"url": "${credentials.app.token - 1}"}}},
        "plans": {"bad": steps(&["bad"])},
    }))
    .await;
    shop.broker.once(
        Kind::Other,
        Script::raw(403, &format!("refused {token} and {part} at /private-path")),
    );
    trigger(&shop, "backup")
        .wait()
        .await
        .refused(424, &["step hook", "403 refused <redacted>"]);
    trigger(&shop, "bad")
        .wait()
        .await
        .refused(424, &["tasks.bad.http.url"]);
    assert_eq!(
        shop.broker.calls(Kind::Other)[0].headers["authorization"],
        format!("Bearer {part}")
    );

    let (stack, events) = (
        shop.get(EU).await.expect(200),
        shop.get(&path::collection("events")).await.expect(200),
    );
    assert!(events.to_string().contains("PlanFailed"));
    let shown = format!("{stack}{events}{}", shop.logs());
    for secret in ["first-half", part, "private-path"] {
        assert!(!shown.contains(secret), "{secret} in {shown}");
    }
}

#[tokio::test]
async fn a_call_that_hangs_holds_up_neither_a_restart_of_its_plan_nor_a_cancel() {
    let shop = Shop::open().await;
    shop.install(json!({"plans": {"backup": steps(&["hook", "db"])}}))
        .await;
    shop.broker.always(Kind::Other, Script::hang());
    trigger(&shop, "backup").await.expect(200);
    shop.broker.received(Kind::Other, 1).await;
    shop.edit(EU, json!({"planExecution": {"uid": "mine"}}))
        .await;
    shop.broker.received(Kind::Other, 2).await;

    let cancelled = cancel(&shop).await.expect(200);
    assert_eq!(cancelled["status"]["planStatus"]["backup"]["uid"], "mine");
    let after = trigger(&shop, "deploy").wait().await.expect(200);
    assert_eq!(
        statuses(&after, "backup"),
        ["CANCELLED", "CANCELLED", "PENDING"]
    );
}

#[tokio::test]
async fn a_delete_waits_for_the_call_before_it_in_its_step() {
    let shop = Shop::open().await;
    let step = json!({"name": "both", "tasks": ["hook", "drop"]});
    shop.install(json!({
        "tasks": {"drop": {"delete": ["app"]}},
        "plans": {"retire": {"phases": [{"name": "main", "steps": [step]}]}},
    }))
    .await;
    shop.broker.always(Kind::Other, Script::status(500));
    trigger(&shop, "retire").await.expect(200);
    shop.broker.received(Kind::Other, 3).await;
    let binding = path::binding("eu-app");
    assert!(shop.get(&binding).await.expect(200)["metadata"]["deletionTimestamp"].is_null());
    shop.broker.always(Kind::Other, Script::status(200));
    shop.gone(&binding).await;
}
