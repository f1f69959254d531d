//! The forms that a body may take, its faults, and its limits.

use serde_json::{Value, json};

use crate::support::{Server, path};

const MIB: usize = 1 << 20;

#[tokio::test]
async fn json_and_yaml_read_the_same_however_they_were_saved() {
    let server = Server::start().await;
    let yaml = "values:\r\n  answer: no\r\n  switch: on\r\n  count: 12\r\n";
    let json = r#"{"values": {"answer": "no", "switch": "on", "count": 12}}"#;
    for (index, (content_type, body)) in [
        (
            "application/json; charset=utf-8",
            format!("\u{feff}{json}\r\n"),
        ),
        ("application/x-www-form-urlencoded", json.to_owned()),
        ("application/x-www-form-urlencoded", yaml.to_owned()),
        (
            "application/yaml",
            format!("\u{feff}# a comment\r\n---\r\n{yaml}"),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let secret = server
            .request("PUT", &path::secret(&format!("s{index}")))
            .body(content_type, body)
            .await
            .expect(201);
        assert_eq!(
            secret["values"],
            json!({"answer": "no", "switch": "on", "count": 12}),
            "case {index}"
        );
    }
}

#[tokio::test]
async fn an_unreadable_body_is_refused_with_its_place_and_without_its_text() {
    let server = Server::start().await;
    let put = |content_type, body| {
        server
            .request("PUT", &path::secret("s"))
            .body(content_type, body)
    };
    for (content_type, body, code, word) in [
        ("application/json", "{\n\"values\": hunter2}", 400, "line 2"),
        (
            "application/json",
            r#"{"values": {"a": "hunter2", "a": 2}}"#,
            400,
            "Duplicate",
        ),
        (
            "application/yaml",
            "values:\n  a: hunter2\n  a: 2\n",
            400,
            "Duplicate",
        ),
        ("application/json", r#"["hunter2"]"#, 400, "object"),
        (
            "application/json",
            r#"{"values": "hunter2"}"#,
            422,
            "values",
        ),
        ("application/xml", "<hunter2/>", 415, "application/json"),
    ] {
        let reply = put(content_type, body).await;
        reply.refused(code, &[word]);
        assert!(!reply.text.contains("hunter2"), "{reply}");
    }
    let strategic = server
        .request("PATCH", &path::secret("s"))
        .body("application/strategic-merge-patch+json", "{}");
    strategic.await.refused(415, &["merge-patch"]);
}

#[tokio::test]
async fn all_faults_of_a_request_come_at_once_with_the_nearest_valid_names() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let body = json!({
        "kind": "Secret",
        "metadata": {"name": "other", "labels": {"team": "has space"}},
        "spec": {"class": "kv", "plan": "smal", "paramters": {}, "updateRequests": "two"},
    });
    let status = server
        .put(&path::instance("db"), body)
        .await
        .refused(422, &[r#"\"parameters\""#, "small"]);
    let mut fields: Vec<_> = status["details"]["causes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["field"].as_str().unwrap())
        .collect();
    fields.sort_unstable();
    assert_eq!(
        fields,
        [
            "kind",
            "metadata.labels.team",
            "metadata.name",
            "spec.paramters",
            "spec.plan",
            "spec.updateRequests"
        ]
    );
}

#[tokio::test]
async fn a_failed_json_patch_changes_nothing() {
    let server = Server::start().await;
    let secret = path::secret("s");
    let created = server
        .put(&secret, json!({"values": {"a": 1}}))
        .await
        .expect(201);
    let add = json!({"op": "add", "path": "/values/b", "value": 2});
    server
        .json_patch(
            &secret,
            json!([add, {"op": "test", "path": "/values/a", "value": 5}]),
        )
        .await
        .refused(422, &["/values/a"]);
    server
        .json_patch(&secret, json!([add, {"op": "rename", "path": "/values/a"}]))
        .await
        .refused(400, &["[1]"]);
    server
        .patch(&secret, json!([add]))
        .await
        .refused(400, &["json-patch"]);
    assert_eq!(server.get(&secret).await.expect(200), created);
}

#[tokio::test]
async fn each_limit_is_named_when_it_refuses() {
    let server = Server::start().await;
    let secret = path::secret("s");
    let text = |length| json!("x".repeat(length));
    let nested = |depth| (0..depth).fold(Value::Null, |inner, _| json!([inner]));
    server
        .put(&secret, json!({"values": {"a": text(2 * MIB)}}))
        .await
        .refused(413, &["1 MiB"]);
    server
        .put(&secret, json!({"values": {"a": nested(63)}}))
        .await
        .refused(400, &["64"]);
    let created = server
        .put(
            &secret,
            json!({"values": {"a": text(MIB * 2 / 3), "deep": nested(62), "seed": {"x": 1}}}),
        )
        .await
        .expect(201);

    server
        .patch(&secret, json!({"values": {"b": text(MIB / 2)}}))
        .await
        .refused(413, &["1 MiB"]);
    let doubling = (0..60).map(
        |n| json!({"op": "copy", "from": "/values/seed", "path": format!("/values/seed/{n}")}),
    );
    server
        .json_patch(&secret, doubling.collect())
        .await
        .refused(413, &["1 MiB"]);
    let sinking = json!([{"op": "move", "from": "/values/deep", "path": "/values/seed/deep"}]);
    server
        .json_patch(&secret, sinking)
        .await
        .refused(422, &["64"]);

    let level = |n: usize| {
        format!(
            "  l{n}: &l{n} [{}]\n",
            vec![format!("*l{}", n - 1); 9].join(", ")
        )
    };
    let bomb = format!(
        "values:\n  l0: &l0 [laugh]\n{}",
        (1..12).map(level).collect::<String>()
    );
    server
        .request("PUT", &secret)
        .body("application/yaml", bomb)
        .await
        .refused(413, &["LimitExceeded"]);
    assert_eq!(server.get(&secret).await.expect(200), created);
}
