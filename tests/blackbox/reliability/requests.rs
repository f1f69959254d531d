//! Seeded properties of the parsers that only a request reaches: patches, queries, `continue` tokens,
//! the `Authorization` header and unknown paths.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use fastrand::Rng;
use sutler_api::KINDS;

use super::*;

fn cases() -> std::ops::Range<u64> {
    0..short_or_full(200, 5000)
}

fn pick(random: &mut Rng, words: &[&'static str]) -> &'static str {
    words[random.usize(..words.len())]
}

fn any_value(random: &mut Rng) -> Value {
    let texts = [
        "null",
        "1",
        "18446744073709551615",
        r#""é""#,
        "[]",
        "[null, [0]]",
        "{}",
        r#"{"a": null, "b": {"a": 1}}"#,
    ];
    serde_json::from_str(pick(random, &texts)).unwrap()
}

fn any_operation(random: &mut Rng) -> Value {
    let steps = [
        "/a",
        "/a",
        "/b",
        "/b",
        "/0",
        "/-",
        "/01",
        "/99999999999999999999",
        "/",
        "/a~1b",
        "/~",
    ];
    let mut pointer = || {
        let rest: String = (0..random.usize(1..3))
            .map(|_| pick(random, &steps))
            .collect();
        format!("/values/doc{rest}")
    };
    let (path, from) = (pointer(), pointer());
    let op = pick(
        random,
        &[
            "add", "add", "remove", "replace", "move", "copy", "test", "swap",
        ],
    );
    json!({"op": op, "path": path, "from": from, "value": any_value(random)})
}

#[tokio::test]
async fn a_json_patch_does_all_that_the_standard_says_or_is_refused_with_nothing_done() {
    let (server, secret) = (Server::start().await, path::secret("s"));
    let start = json!({"values": {"doc": {"a": [1, {"a": 2}], "b": {"a": [], "b": 3}}}});
    let mut applied = 0;
    for seed in cases() {
        let mut random = Rng::with_seed(seed);
        let patch: Value = (0..random.usize(1..3))
            .map(|_| any_operation(&mut random))
            .collect();
        let mut expected = start.clone();
        let status = match serde_json::from_value::<json_patch::Patch>(patch.clone()) {
            Ok(operations) => json_patch::patch(&mut expected, &operations).map_or(422, |()| 200),
            Err(_) => 400,
        };
        server.put(&secret, start.clone()).await;
        let reply = server.json_patch(&secret, patch.clone()).await;
        assert_eq!(reply.status, status, "{patch}: {reply}");
        let stored = server.get(&secret).await.expect(200);
        assert_eq!(stored["values"], expected["values"], "{patch}");
        applied += usize::from(status == 200);
    }
    assert!(applied >= 10, "only {applied} patches were valid");
}

#[tokio::test]
async fn a_patch_of_any_field_is_stored_or_refused_with_a_cause() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let instance = path::instance("db");
    server.provision("db", small()).await;
    let fields = [
        "kind",
        "metadata",
        "metadata.name",
        "metadata.labels",
        "metadata.finalizers",
        "metadata.ownerReferences",
        "metadata.deletionTimestamp",
        "spec",
        "spec.plan",
        "spec.parameters",
        "spec.parametersFrom",
        "spec.updateRequests",
        "spec.managementPolicies",
        "spec.resolved",
        "status.conditions",
    ];
    for seed in cases() {
        let mut random = Rng::with_seed(seed);
        let steps = pick(&mut random, &fields).rsplit('.');
        let patch = steps.fold(any_value(&mut random), |inner, name| json!({name: inner}));
        let reply = server
            .patch(&instance, patch.clone())
            .query("dryRun", "All")
            .await;
        let has_cause = reply.body["details"]["causes"][0].is_object();
        let is_refusal = (400..500).contains(&reply.status) && has_cause;
        assert!(reply.status == 200 || is_refusal, "{patch}: {reply}");
    }
}

#[tokio::test]
async fn any_query_gives_a_list_in_order_from_the_namespace_asked_for_or_is_refused() {
    let (server, secrets) = (Server::start().await, path::collection("secrets"));
    for namespace in ["a", "shop", "shop-2", "z"] {
        for name in ["a", "b", "c"] {
            let secret = format!("namespaces/{namespace}/secrets/{name}");
            server.put(&secret, json!({})).await.expect(201);
        }
    }
    let page = server.get(&secrets).query("limit", 1).await.expect(200);
    let token = page["metadata"]["continue"].as_str().unwrap();
    let token = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap();
    let leading_number = |text: &str| text.split(' ').next()?.parse::<u64>().ok();
    let newest = leading_number(page["metadata"]["resourceVersion"].as_str().unwrap());
    let names = [
        "limit",
        "labelSelector",
        "fieldSelector",
        "resourceVersion",
        "timeoutSeconds",
    ];
    let words = [
        "1",
        "-",
        "99999999999999999999",
        "%",
        "%ff",
        "%00",
        "=",
        "!",
        "(",
        "metadata.name",
        "a",
    ];

    for seed in cases() {
        let mut random = Rng::with_seed(seed);
        let mut damaged = token.clone();
        let start = random.usize(..=damaged.len());
        let end = random.usize(start..=damaged.len());
        let insertion = pick(&mut random, &["", "9", " ", "/", "\0", "\u{10ffff}", "-2/"]);
        damaged.splice(start..end, insertion.bytes());
        let name = pick(&mut random, &names);
        let value: String = (0..random.usize(..4))
            .map(|_| pick(&mut random, &words))
            .collect();
        let resumed = format!("continue={}", BASE64_URL_SAFE_NO_PAD.encode(&damaged));

        for (field, query, text) in [
            ("continue", resumed, String::from_utf8_lossy(&damaged)),
            (name, format!("{name}={value}"), value.into()),
        ] {
            let reply = server.get(&format!("{secrets}?{query}")).await;
            if reply.status == 410 {
                assert!(leading_number(&text) > newest, "{reply}");
                continue;
            }
            if reply.status != 200 {
                reply.refused(400, &[field]);
                continue;
            }
            let is_own = |item: &Value| item["metadata"]["namespace"] == NAMESPACE;
            assert!(reply.items().iter().all(is_own), "{reply}");
            assert!(reply.names().is_sorted_by(|a, b| a < b), "{reply}");
        }
    }
}

#[tokio::test]
async fn only_the_whole_token_as_a_bearer_or_a_basic_password_lets_a_caller_in() {
    let (server, secrets) = (Server::start().await, path::collection("secrets"));
    let (stranger, mut admitted) = (server.anonymous(), 0);
    for seed in cases() {
        let mut random = Rng::with_seed(seed);
        let scheme = pick(
            &mut random,
            &["Bearer", "bEARER", "Basic", "bASIC", "Bearer:", "Basicé"],
        );
        let gap = pick(&mut random, &[" ", " ", "  ", ""]);
        let damage = pick(&mut random, &["", "", "", "", ":", "=", "é"]);
        let user = pick(&mut random, &["", "me", "é 😀", "me:"]);
        let mut value = ADMIN_TOKEN.to_owned();
        value.insert_str(random.usize(..=ADMIN_TOKEN.len()), damage);
        let is_login = random.bool();
        if is_login {
            value = BASE64_STANDARD.encode(format!("{user}:{value}"));
        }
        let fits_scheme = match scheme {
            "Bearer" | "bEARER" => !is_login,
            "Basic" | "bASIC" => is_login && !user.contains(':'),
            _ => false,
        };
        let is_sound = fits_scheme && !gap.is_empty() && damage.is_empty();
        let header = format!("{scheme}{gap}{value}");
        let reply = stranger
            .get(&secrets)
            .header("authorization", &header)
            .await;
        assert_eq!(
            reply.status,
            if is_sound { 200 } else { 401 },
            "{header}: {reply}"
        );
        assert!(!reply.text.contains(&value), "{reply}");
        admitted += usize::from(is_sound);
    }
    assert!(admitted >= 5, "only {admitted} headers were sound");
}

#[tokio::test]
async fn an_unknown_path_is_told_where_the_kind_that_it_names_is() {
    let server = Server::start().await;
    let words = ["namespaces", "secrets", "a", "é", "%2F", "%ff", "%"];
    for seed in cases() {
        let mut random = Rng::with_seed(seed);
        let plural = KINDS[random.usize(..KINDS.len())].plural;
        let version = pick(&mut random, &["v1", "v1", "v1", "v1é", "v2"]);
        let scope = if random.bool() {
            format!("/namespaces/{}", pick(&mut random, &words))
        } else {
            String::new()
        };
        // Deeper than any route.
        let rest: Vec<_> = (0..random.usize(5..8))
            .map(|_| pick(&mut random, &words))
            .collect();
        let path = format!("/apis/sutler/{version}{scope}/{plural}/{}", rest.join("/"));
        let cure = match version {
            "v1" => format!("no such route; {plural} are at"),
            _ => "no such route; /docs".to_owned(),
        };
        server.get(&path).await.refused(404, &[cure.as_str()]);
    }
}
