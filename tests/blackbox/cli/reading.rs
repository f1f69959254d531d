//! `get`, `describe` and `usage`, and how output behaves in a terminal and a pipe.

use super::*;

#[tokio::test]
async fn get_gives_tables_to_people_and_objects_to_scripts() {
    let (server, _broker) = with_broker().await;
    let orders = server.provision("orders", small()).await;
    let table = cli(&server, "get instances -A").exits(0).await.out;
    let rows: Vec<Vec<_>> = table
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(
        rows[0],
        ["NAMESPACE", "NAME", "CLASS", "PLAN", "STATE", "AGE"]
    );
    assert_eq!(rows[1][..5], ["shop", "orders", "kv", "small", "Ready"]);
    assert_eq!(
        cli(&server, "get ServiceInstance orders").json().await["spec"],
        orders["spec"]
    );
    cli(&server, "get si/orders broker/acme")
        .prints(&["CLASS", "URL"])
        .await;
    assert_eq!(
        cli(&server, "get si -l sutler/plan=large").json().await["items"],
        json!([])
    );

    cli(&server, "get instanses")
        .fails(&["did you mean instances"])
        .await;
    cli(&server, "get instance ../secrets")
        .fails(&["not a name"])
        .await;
}

#[tokio::test]
async fn a_watch_prints_each_change() {
    let server = Server::start().await;
    let watching = cli(&server, "get secrets --watch").spawn();
    shown(&watching, "NAME").await;
    server
        .put(&path::secret("one"), json!({"values": {}}))
        .await
        .expect(201);
    shown(&watching, "one").await;
    server.remove(&path::secret("one")).await;
    shown(&watching, "(gone)").await;
}

#[tokio::test]
async fn describe_names_a_secrets_keys_and_hides_its_values() {
    let server = Server::start().await;
    let secret = json!({"metadata": {"annotations": {"copy": "hunter22"}}, "values": {"password": "hunter22"}});
    server.put(&path::secret("admin"), secret).await.expect(201);
    let page = cli(&server, "describe secret admin")
        .prints(&["password"])
        .await;
    assert!(!page.contains("hunter22"), "{page}");
}

#[tokio::test]
async fn a_long_catalog_is_listed_whole_and_cannot_drive_the_terminal() {
    let plan = |n| json!({"id": format!("id-{n}"), "name": format!("p{n}"), "description": "a\u{1b}[2J\u{9b}\nb"});
    let mut catalog = default_catalog();
    catalog["services"][0]["plans"] = (0..501).map(plan).collect();
    let (server, broker) = (Server::start().await, Broker::with_catalog(catalog));
    server.register("acme", &broker).await;
    for format in ["table", "json", "yaml"] {
        let out = cli(&server, "marketplace -o")
            .arg(format)
            .prints(&["p0", "p99"])
            .await;
        assert!(!out.contains(['\u{1b}', '\u{9b}']), "{format}");
        assert!(format != "table" || out.lines().count() == 502);
    }
}

#[tokio::test]
async fn a_closed_pipe_neither_fails_a_command_nor_stops_it_half_done() {
    let server = Server::start().await;
    let file = server.scratch_dir().join("two.yaml");
    write(
        &file,
        "{kind: Secret, metadata: {name: a}}\n---\n{kind: Secret, metadata: {name: b}}",
    );
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = cli(&server, "apply -f").arg(file).command;
    let output = command.stdout(writer).output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    server.get(&path::secret("b")).await.expect(200);
}

#[tokio::test]
async fn usage_is_summed_as_a_table_or_as_csv() {
    let (server, _broker) = with_broker().await;
    server.provision("orders", small()).await;
    cli(&server, "usage")
        .prints(&["HOURS", "shop", "small"])
        .await;
    cli(&server, "usage --csv --from 2020-01-01")
        .prints(&["shop,"])
        .await;
    assert_eq!(
        cli(&server, "usage -n other").json().await["items"],
        json!([])
    );
    cli(&server, "usage --to 01/02/2026").exits(2).await;
}
