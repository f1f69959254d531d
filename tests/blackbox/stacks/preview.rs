//! Previews.

use super::*;

async fn preview(shop: &Shop, spec: Value) -> Reply {
    shop.post(&format!("{EU}/preview"), json!({"spec": spec}))
        .await
}

fn changes(preview: &Value) -> Vec<String> {
    let describe = |it: &Value| {
        format!(
            "{} {}",
            it["action"].as_str().unwrap(),
            it["name"].as_str().unwrap()
        )
    };
    preview["children"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

#[tokio::test]
async fn a_preview_names_the_plan_and_the_changes_and_does_nothing() {
    let shop = Shop::open().await;
    let secret =
        |field: &str| json!({"kind": "Secret", "values": {field: "${credentials.app.password}"}});
    let version = |field: &str| {
        json!({
            "resources": {"env": secret(field)},
            "tasks": {"env": {"apply": ["env"]}},
            "plans": {"deploy": steps(&["db", "app", "env", "hook"])},
        })
    };
    shop.publish("1.0.0", version("a")).await;
    let first = json!({"blueprint": "shop-1.0.0"});
    let create = preview(&shop, first.clone()).await.expect(200);
    assert_eq!(create["plan"], "deploy");
    assert_eq!(
        changes(&create),
        ["Create eu-db", "Create eu-app", "Create eu-env"]
    );
    shop.get(EU).await.expect(404);
    shop.get(&path::instance("eu-db")).await.expect(404);

    let stack = shop
        .put(EU, json!({"spec": first}))
        .wait()
        .await
        .expect(201);
    let calls = shop.broker.writes().len() + shop.broker.count(Kind::Other);
    assert_eq!(
        preview(&shop, first).await.expect(200),
        json!({"patch": [], "children": []})
    );

    let sized = |size: &str| json!({"blueprint": "shop-1.0.0", "parameters": {"size": size}});
    let resize = preview(&shop, sized("large")).await.expect(200);
    assert_eq!(changes(&resize), ["Update eu-db"]);
    let replace = json!({"op": "replace", "path": "/spec/plan", "value": "large"});
    assert!(
        resize["children"][0]["patch"]
            .as_array()
            .unwrap()
            .contains(&replace),
        "{resize:#}"
    );
    let refused = preview(&shop, sized("huge")).await.expect(200);
    assert!(
        refused["children"][0]["message"]
            .as_str()
            .unwrap()
            .contains("refused")
    );
    preview(
        &shop,
        json!({"blueprint": "shop-1.0.0", "parameters": {"sise": 1}}),
    )
    .await
    .expect(422);

    shop.publish("2.0.0", version("b")).await;
    let upgrade = preview(&shop, json!({"blueprint": "shop-2.0.0"}))
        .await
        .expect(200);
    assert_eq!(changes(&upgrade), ["Update eu-env"]);
    assert!(!upgrade.to_string().contains("password-"));

    let drop =
        json!({"tasks": {"drop": {"delete": ["app"]}}, "plans": {"upgrade": steps(&["drop"])}});
    shop.publish("3.0.0", drop).await;
    let shrink = preview(&shop, json!({"blueprint": "shop-3.0.0"}))
        .await
        .expect(200);
    assert_eq!(shrink["plan"], "upgrade");
    assert_eq!(changes(&shrink), ["Delete eu-app", "Retain eu-env"]);

    assert_eq!(shop.get(EU).await.expect(200), stack);
    assert_eq!(
        shop.broker.writes().len() + shop.broker.count(Kind::Other),
        calls
    );
}
