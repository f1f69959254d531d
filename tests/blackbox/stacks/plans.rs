//! Running plans over children.

use super::*;

#[tokio::test]
async fn a_serial_step_waits_until_the_children_before_it_are_ready() {
    let shop = Shop::open().await;
    let gate = Gate::new();
    shop.broker
        .once(Kind::Provision, Script::normal().held(&gate));
    let stack = shop.start(json!({}), json!({})).await;
    shop.broker.received(Kind::Provision, 1).await;
    let waiting = until_statuses(&shop, "deploy", &["IN_PROGRESS", "IN_PROGRESS", "PENDING"]).await;
    assert!(is_true(&waiting, "Reconciling") && is_false(&waiting, "Ready"));
    shop.get(&path::binding("eu-app")).await.expect(404);

    gate.open();
    shop.ready(EU).await;
    let db = shop.get(&path::instance("eu-db")).await.expect(200);
    assert_eq!(db["metadata"]["labels"]["sutler/stack"], "eu");
    assert_eq!(
        db["metadata"]["ownerReferences"][0]["uid"],
        stack["metadata"]["uid"]
    );
    assert_eq!(
        db["spec"]["parameters"],
        Value::Null,
        "an unset parameter is left out"
    );
}

#[tokio::test]
async fn parallel_phases_and_steps_go_on_past_one_that_hangs() {
    let shop = Shop::open().await;
    shop.broker.always(Kind::Other, Script::hang());
    let step = |name: &str, task: &str| json!({"name": name, "tasks": [task]});
    let phases = json!([
        {"name": "calls", "strategy": "parallel", "steps": [step("one", "hook"), step("two", "hook")]},
        {"name": "data", "steps": [step("db", "db"), step("app", "app")]},
    ]);
    shop.start(
        json!({"plans": {"deploy": {"strategy": "parallel", "phases": phases}}}),
        json!({}),
    )
    .await;
    until_statuses(
        &shop,
        "deploy",
        &[
            "IN_PROGRESS",
            "IN_PROGRESS",
            "IN_PROGRESS",
            "COMPLETE",
            "COMPLETE",
        ],
    )
    .await;
    let calls = shop.broker.received(Kind::Other, 2).await;
    assert_eq!(calls.len(), 2);
    assert_ne!(
        calls[0].headers["idempotency-key"],
        calls[1].headers["idempotency-key"]
    );
}

#[tokio::test]
async fn a_parameter_reaches_the_broker_as_the_same_value() {
    let shop = Shop::open().await;
    let note = json!({"text": "\"quoted\": 'x'\nplan: large\n${params.size} ${", "big": u64::MAX, "list": [1.5, null]});
    shop.start(json!({}), json!({"note": note})).await;
    shop.ready(EU).await;
    assert_eq!(
        shop.broker.calls(Kind::Provision)[0].body["parameters"],
        json!({"note": note})
    );
}

#[tokio::test]
async fn a_template_waits_for_what_its_own_step_is_still_making() {
    let shop = Shop::open().await;
    shop.broker.set_mode(Mode::Async);
    let values = json!({"password": "${credentials.app.password}", "id": "${resources.db.status.externalID}"});
    let copy = json!({"class": "kv", "plan": "small", "parametersFrom": [{"secretRef": {"name": "${names.env}"}}]});
    shop.install(json!({
        "resources": {"env": {"kind": "Secret", "values": values}, "copy": {"kind": "ServiceInstance", "spec": copy}},
        "tasks": {"all": {"apply": ["copy", "env", "app", "db"]}},
        "plans": {"deploy": steps(&["all"])},
    }))
    .await;
    let provisions = shop.broker.calls(Kind::Provision);
    let password = format!("password-{}", shop.broker.binding_ids()[0]);
    assert_eq!(
        provisions[1].body["parameters"],
        json!({"password": password, "id": provisions[0].instance_id})
    );

    shop.remove(EU).await;
    assert_eq!(
        shop.broker.writes()[3..],
        [Kind::Deprovision, Kind::Unbind, Kind::Deprovision]
    );
    assert_eq!(
        shop.broker.calls(Kind::Deprovision)[0].instance_id,
        provisions[1].instance_id
    );
    assert!(
        shop.get(&path::collection("secrets"))
            .await
            .items()
            .is_empty()
    );
}

#[tokio::test]
async fn a_toggle_adds_and_removes_its_resources() {
    let shop = Shop::open().await;
    let toggle = json!({"toggle": {"when": "${params.cache}", "resources": ["db", "app"]}});
    shop.install(json!({"tasks": {"cache": toggle}, "plans": {"deploy": steps(&["cache"])}}))
        .await;
    for (cache, children) in [(true, 1), (false, 0), (true, 1)] {
        let change = json!({"spec": {"parameters": {"cache": cache}}});
        let stack = shop.patch(EU, change).wait().await.expect(200);
        assert!(is_true(&stack, "Ready"), "{stack:#}");
        assert_eq!(
            (shop.broker.instances().len(), shop.broker.bindings().len()),
            (children, children)
        );
    }
    let change = json!({"spec": {"parameters": {"cache": "false"}}});
    shop.patch(EU, change)
        .wait()
        .await
        .refused(424, &["true or false"]);
    assert_eq!(shop.broker.instances().len(), 1);
}

#[tokio::test]
async fn a_toggle_never_deletes_what_another_task_applies_or_what_it_saw_in_mid_update() {
    let shop = Shop::open().await;
    shop.broker.set_mode(Mode::Async);
    let toggle = |when: &str| json!({"toggle": {"when": when, "resources": ["app"]}});
    let together = |tasks: Value| json!({"phases": [{"name": "main", "steps": [{"name": "both", "tasks": tasks}]}]});
    shop.install(json!({
        "tasks": {"off": toggle("${false}"), "current": toggle("${resources.db.status.externalProperties.plan == params.size}")},
        "plans": {"update": together(json!(["current", "db"])), "clash": together(json!(["app", "off"]))},
    }))
    .await;
    let resize = json!({"spec": {"parameters": {"size": "large"}}});
    shop.patch(EU, resize).wait().await.expect(200);
    trigger(&shop, "clash")
        .wait()
        .await
        .refused(424, &["task off would delete"]);
    assert_eq!(
        shop.broker.writes(),
        [Kind::Provision, Kind::Bind, Kind::Update]
    );
}

#[tokio::test]
async fn a_stalled_child_is_fatal_and_a_new_run_retries_it() {
    let shop = Shop::open().await;
    shop.broker
        .once(Kind::Provision, Script::error(400, "no room for it"));
    shop.broker
        .once(Kind::Bind, Script::error(400, "no keys left"));
    shop.start(json!({}), json!({})).await;
    let stalled = shop.stalled(EU).await;
    assert_eq!(
        statuses(&stalled, "deploy"),
        ["FATAL_ERROR", "FATAL_ERROR", "PENDING"]
    );
    assert_stalled_with(&stalled, &["step db", "eu-db", "no room for it"]);

    trigger(&shop, "deploy")
        .wait()
        .await
        .refused(424, &["step app", "no keys left"]);
    assert!(is_true(
        &trigger(&shop, "deploy").wait().await.expect(200),
        "Ready"
    ));
    assert_eq!(shop.broker.count(Kind::Update), 0);
}

#[tokio::test]
async fn a_backup_does_not_hide_a_failed_upgrade() {
    let shop = Shop::open().await;
    shop.install(json!({})).await;
    shop.publish("2.0.0", json!({"plans": {"upgrade": steps(&["hook"])}}))
        .await;
    shop.broker.once(Kind::Other, Script::status(400));
    shop.patch(EU, json!({"spec": {"blueprint": "shop-2.0.0"}}))
        .wait()
        .await
        .expect(424);

    let backed_up = trigger(&shop, "backup").wait().await.expect(200);
    assert!(is_true(&backed_up, "Ready") && is_false(&backed_up, "UpToDate"));
    assert_stalled_with(&backed_up, &["plan upgrade failed"]);
    assert_eq!(backed_up["status"]["latestReadyGeneration"], 1);
    assert!(is_true(
        &trigger(&shop, "upgrade").wait().await.expect(200),
        "UpToDate"
    ));
}

#[tokio::test]
async fn a_stack_is_ready_only_while_its_children_are() {
    let shop = Shop::open().await;
    shop.install(json!({})).await;
    shop.remove(&path::binding("eu-app")).await;
    let stack = shop
        .until(EU, |it| message(it, "Ready").contains("eu-app is gone"))
        .await;
    assert!(is_false(&stack, "Ready") && is_settled(&stack));
    assert!(is_true(
        &trigger(&shop, "deploy").wait().await.expect(200),
        "Ready"
    ));
}

#[tokio::test]
async fn an_object_that_the_stack_does_not_own_is_never_touched() {
    let shop = Shop::open().await;
    let theirs = shop
        .provision("eu-db", json!({"class": "kv", "plan": "large"}))
        .await;
    shop.start(
        json!({"tasks": {"drop": {"delete": ["db"]}}, "plans": {"drop": steps(&["drop"])}}),
        json!({}),
    )
    .await;
    let stuck = until_statuses(&shop, "deploy", &["IN_PROGRESS", "ERROR", "PENDING"]).await;
    assert!(message(&stuck, "Reconciling").contains("does not own"));
    cancel(&shop).await.expect(200);
    trigger(&shop, "drop").wait().await.expect(200);
    shop.remove(EU).await;
    let after = shop.get(&path::instance("eu-db")).await.expect(200);
    assert_eq!(after["spec"], theirs["spec"]);
    assert_eq!(shop.broker.writes(), [Kind::Provision]);
}

#[tokio::test]
async fn each_fatal_cause_stalls_the_stack_and_names_the_step() {
    let shop = Shop::open().await;
    shop.broker.always(Kind::Other, Script::hang());
    let plan = |plan: &str| json!({"resources": {"db": {"spec": {"plan": plan}}}});
    let six_loops = format!(
        "${{{}true{}}}",
        "params.note.all(n, ".repeat(6),
        ")".repeat(6)
    );
    let slow = json!({"phases": [{"name": "main", "steps": [{"name": "db", "tasks": ["hook"], "timeout": "50ms"}]}]});
    for (index, (change, words)) in [
        (plan("huge"), "huge"),
        (plan("${resources.app.spec}"), "resources.db.spec.plan"),
        (plan(&six_loops), "limit on work"),
        (json!({"plans": {"deploy": slow}}), "timeout of 50ms"),
    ]
    .into_iter()
    .enumerate()
    {
        shop.publish(&format!("{index}.0.0"), change).await;
        let spec = json!({"blueprint": format!("shop-{index}.0.0"), "parameters": {"note": vec![0; 1000]}});
        shop.put(EU, json!({"spec": spec}))
            .wait()
            .await
            .refused(424, &["step db", words]);
    }
}

#[tokio::test]
async fn stacks_nest_five_deep_but_no_deeper_and_never_in_a_cycle() {
    let shop = Shop::open().await;
    let around = |inner: &str| {
        let spec =
            json!({"blueprint": format!("shop-{inner}"), "parameters": {"note": "${params.note}"}});
        json!({"resources": {"in": {"kind": "Stack", "spec": spec}}, "tasks": {"in": {"apply": ["in"]}}, "plans": {"deploy": steps(&["in"])}})
    };
    shop.publish("1.0.0", json!({})).await;
    for depth in 2..=6 {
        shop.publish(
            &format!("{depth}.0.0"),
            around(&format!("{}.0.0", depth - 1)),
        )
        .await;
    }
    shop.publish("7.0.0", around("8.0.0")).await;
    shop.publish("8.0.0", around("7.0.0")).await;
    for (version, words) in [("6.0.0", "more than 5 deep"), ("7.0.0", "cycle")] {
        let stack = json!({"spec": {"blueprint": format!("shop-{version}")}});
        shop.put(EU, stack).wait().await.refused(424, &[words]);
        shop.remove(EU).await;
    }

    shop.broker
        .once(Kind::Provision, Script::error(400, "not yet"));
    let stack = json!({"spec": {"blueprint": "shop-5.0.0", "parameters": {"note": "deep"}}});
    shop.put(EU, stack).wait().await.refused(424, &["not yet"]);
    trigger(&shop, "deploy").wait().await.expect(200);
    let innermost = shop.ready(&path::instance("eu-in-in-in-in-db")).await;
    assert_eq!(innermost["spec"]["parameters"]["note"], "deep");
    shop.remove(EU).await;
    assert!(shop.broker.is_empty());
    assert!(
        shop.get(&path::collection("stacks"))
            .await
            .items()
            .is_empty()
    );
}

#[tokio::test]
async fn a_healthy_nested_stack_is_not_redeployed_by_a_write_that_calls_for_no_plan() {
    let shop = Shop::open().await;
    shop.publish("2.0.0", json!({})).await;
    let spec = json!({"blueprint": "shop-2.0.0", "parameters": {"size": "${params.note}"}});
    shop.install(json!({
        "resources": {"in": {"kind": "Stack", "spec": spec}},
        "tasks": {"in": {"apply": ["in"]}},
        "plans": {"deploy": steps(&["in"])},
    }))
    .await;
    let inner = format!("{EU}-in");
    let before = shop.ready(&inner).await;

    // The default, spelled out: a new generation with the same values.
    shop.patch(EU, json!({"spec": {"parameters": {"note": "small"}}}))
        .wait()
        .await
        .expect(200);
    let after = shop.ready(&inner).await;
    assert_eq!(after["spec"]["parameters"]["size"], "small");
    assert_eq!(
        after["spec"]["planExecution"],
        before["spec"]["planExecution"]
    );
}

#[tokio::test]
async fn a_paused_stack_starts_nothing_until_it_is_unpaused() {
    let shop = Shop::open().await;
    shop.publish("1.0.0", json!({})).await;
    let paused = |value: Value| json!({"metadata": {"annotations": {"sutler/paused": value}}, "spec": {"blueprint": "shop-1.0.0"}});
    let held = shop.put(EU, paused("true".into())).wait().await.expect(201);
    assert_eq!(statuses(&held, "deploy"), ["PENDING"; 3]);
    assert_eq!(reason(&held, "UpToDate"), "Paused");
    shop.patch(EU, paused(Value::Null)).await.expect(200);
    shop.ready(EU).await;
}
