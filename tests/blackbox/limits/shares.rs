//! Each account's share of connections, held requests, unread replies, requests and a broker's queue.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use futures_util::future::{join_all, select_all};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

use super::*;
use crate::rollouts;

async fn connect(api: &Api) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let address = api.url().trim_start_matches("http://").parse().unwrap();
    socket.connect(address).await.unwrap()
}

/// Sends a GET on a connection of its own, and gives the status. The rest of the reply stays unread.
async fn start_get(api: &Api, path: &str) -> (TcpStream, u16) {
    let mut stream = connect(api).await;
    let head = format!(
        "GET /apis/sutler/v1/{path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\n\r\n",
        api.token()
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut line = [0; 12];
    stream.read_exact(&mut line).await.unwrap();
    (stream, str::from_utf8(&line[9..]).unwrap().parse().unwrap())
}

async fn two_tenants(server: &Server) -> (Api, Api) {
    (
        server.account("greedy", "developer", &["shop*"]).await,
        server.account("other", "developer", &["other"]).await,
    )
}

/// On new connections.
async fn assert_others_get_through(server: &Server, other: &Api) {
    for (token, path) in [
        ("", "/healthz"),
        (ADMIN_TOKEN, "accounts"),
        (other.token(), "namespaces/other/secrets"),
    ] {
        let client = Api::new(server.url()).with_token(token);
        client.get(path).await.expect(200);
    }
}

async fn until_served(api: &Api) {
    eventually("there is room again", async || {
        (start_get(api, "whoami").await.1 == 200).then_some(())
    })
    .await;
}

#[tokio::test]
async fn silent_connections_make_room_for_those_that_ask_something() {
    let builder = Server::builder().flag("--max-connections", 24);
    let server = builder.flag("--client-timeout", "1h").start().await;
    let (_, other) = two_tenants(&server).await;
    let mut watch = other.watch("namespaces/other/secrets").await;
    let mut silent = Vec::new();
    for _ in 0..32 {
        silent.push(connect(&server).await);
    }
    assert_others_get_through(&server, &other).await;
    assert_eq!(silent[0].read(&mut [0]).await.unwrap(), 0);
    let secret = other.put("namespaces/other/secrets/s", json!({})).await;
    secret.expect(201);
    assert_eq!(watch.next().await["type"], "ADDED");
}

#[tokio::test]
async fn an_account_has_a_third_of_the_connections_and_a_full_server_closes_one_of_the_largest_holder()
 {
    let builder = Server::builder().flag("--max-connections", 24);
    let server = builder.flag("--client-timeout", "1h").start().await;
    let (greedy, other) = two_tenants(&server).await;
    let (_modest, code) = start_get(&other, "whoami").await;
    assert_eq!(code, 200);
    let mut open = Vec::new();
    for _ in 0..8 {
        let (stream, code) = start_get(&greedy, "whoami").await;
        assert_eq!(code, 200);
        open.push(stream);
    }
    let refused = Api::new(server.url()).with_token(greedy.token());
    let refused = refused.get("whoami").await;
    refused.refused(429, &["8 connections"]);
    assert_eq!(refused.header("connection"), Some("close"));

    for name in ["second", "third", "fourth"] {
        let account = server.account(name, "viewer", &["shop"]).await;
        for _ in 0..5 {
            let (stream, code) = start_get(&account, "whoami").await;
            assert_eq!(code, 200);
            open.push(stream);
        }
    }
    assert_others_get_through(&server, &other).await;
    let mut rest = Vec::new();
    let closed = tokio::time::timeout(PATIENCE, open[0].read_to_end(&mut rest));
    closed.await.expect("the oldest is closed").unwrap();
}

#[tokio::test]
async fn held_requests_are_capped_for_each_account_and_a_refused_write_is_not_made() {
    let builder = Server::builder().flag("--max-watches", 2);
    let (server, _broker) = builder.start_with_broker().await;
    let (greedy, other) = two_tenants(&server).await;
    let binding = path::binding("app");
    let spec = json!({"instanceRef": {"name": "absent"}});
    server.create(&binding, spec).await;
    let hold = || greedy.get(&binding).query("wait", 600).into_future();
    let (refused, _, held) = select_all([hold(), hold(), hold()]).await;
    refused.refused(429, &["2 requests with ?wait"]);
    assert_eq!(refused.header("retry-after"), Some("1"));

    let write = greedy.put(&path::secret("s"), json!({})).wait().await;
    write.refused(429, &["?wait"]);
    greedy.get(&path::secret("s")).await.expect(404);
    let write = other.put("namespaces/other/secrets/s", json!({}));
    write.wait().await.expect(201);
    drop(held);
}

#[tokio::test]
async fn unread_replies_stop_only_their_own_account() {
    let builder = Server::builder().flag("--client-timeout", "1h");
    let (server, _broker) = builder.start_with_broker().await;
    let (greedy, other) = two_tenants(&server).await;
    let mut large = on_small(json!({"a": "x".repeat(1_000_000)}));
    large["metadata"] = json!({"annotations": {"sutler/paused": "true"}});
    server.put(&path::instance("db"), large).await.expect(201);
    for path in [path::instance("db"), path::collection("serviceinstances")] {
        let mut unread = Vec::new();
        while let (stream, 200) = start_get(&greedy, &path).await {
            unread.push(stream);
            assert!(unread.len() <= 34, "{path}");
        }
        assert_others_get_through(&server, &other).await;
        drop(unread);
        until_served(&greedy).await;
    }
}

#[tokio::test]
async fn an_account_past_its_rate_is_told_to_come_back_and_the_command_line_does() {
    let server = Server::builder()
        .flag("--max-request-rate", 1)
        .start()
        .await;
    let (greedy, other) = two_tenants(&server).await;
    let refused = eventually("it is refused", async || {
        Some(greedy.get("whoami").await).filter(|it| it.status != 200)
    })
    .await;
    refused.refused(429, &["1 requests a second"]);
    assert_eq!(refused.header("retry-after"), Some("1"));

    let mut command = sutler();
    command.args(["get", "secrets", "--namespace", NAMESPACE]);
    command.env("SUTLER_SERVER", server.url());
    let mut get = Process::spawn(command.env("SUTLER_TOKEN", greedy.token()));
    assert!(get.exit().await.success(), "{}", get.stderr());
    for _ in 0..10 {
        server.get("whoami").await.expect(200);
    }
    assert_others_get_through(&server, &other).await;
}

#[tokio::test]
async fn accounts_take_turns_at_a_busy_broker_however_many_namespaces_one_uses() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let acme = path::broker("acme");
    server
        .edit(&acme, json!({"maxConcurrentRequests": 1}))
        .await;
    server.ready(&acme).await;
    let (greedy, other) = two_tenants(&server).await;
    let gate = Gate::new();
    broker.once(Kind::Provision, Script::normal().held(&gate));
    for n in 0..12 {
        let order = greedy.put(
            &instance_in(&format!("shop-{n}"), "db"),
            on_small(json!({})),
        );
        order.await.expect(201);
    }
    let order = other.put(&instance_in("other", "db"), on_small(json!({})));
    order.await.expect(201);
    eventually("all but one are parked", async || {
        let metrics = server.get("/metrics").await.text;
        let is_all = |line: &str| line.contains("queue_parked") && line.ends_with(" 12");
        metrics.lines().any(is_all).then_some(())
    })
    .await;
    gate.open();
    let calls = broker.received(Kind::Provision, 3).await;
    let is_others = |call: &Call| call.body["context"]["namespace"] == "other";
    assert!(calls[..3].iter().any(is_others));
}

/// The broker has room for all, so only an account's own line can park a pass.
async fn with_roomy_broker() -> (Server, Broker) {
    let (server, broker) = Server::builder().start_with_broker().await;
    let acme = path::broker("acme");
    (server.edit(&acme, json!({"maxConcurrentRequests": 1000}))).await;
    server.ready(&acme).await;
    (server, broker)
}

async fn is_any_parked(server: &Server) -> bool {
    let metrics = server.get("/metrics").await.text;
    (metrics.lines()).any(|line| line.starts_with("sutler_queue_parked") && !line.ends_with(" 0"))
}

#[tokio::test]
async fn the_passes_of_an_account_that_is_short_of_time_take_turns_and_all_come_to_an_end() {
    let (server, broker) = with_roomy_broker().await;
    let (greedy, other) = two_tenants(&server).await;
    let gate = Gate::new();
    broker.once(Kind::Provision, Script::normal().held(&gate));
    let order = async |n: usize| {
        let order = greedy.put(&instance_in("shop", n), on_small(json!({})));
        order.await.expect(201);
    };
    order(0).await;
    broker.received(Kind::Provision, 1).await;

    let ordered = AtomicUsize::new(1);
    let has_parked = AtomicBool::new(false);
    let orders = join_all((0..16).map(async |_| {
        while !has_parked.load(Relaxed) {
            order(ordered.fetch_add(1, Relaxed)).await;
            has_parked.fetch_or(is_any_parked(&server).await, Relaxed);
        }
    }));
    tokio::time::timeout(PATIENCE, orders)
        .await
        .expect("some are parked");
    let others = other.put(
        &format!("{}?wait=60", instance_in("other", "db")),
        on_small(json!({})),
    );
    others.await.expect(201);
    // The call that hangs holds up none of them.
    for n in 1..ordered.into_inner() {
        server.ready(&instance_in("shop", n)).await;
    }
    gate.open();
    server.ready(&instance_in("shop", 0)).await;
}

#[tokio::test]
async fn a_rollout_is_not_charged_to_the_account_that_last_wrote_beside_its_targets() {
    let (server, _broker) = with_roomy_broker().await;
    let (owner, _) = two_tenants(&server).await;
    let instances: Vec<_> = (0..100).map(|n| instance_in("shop", n)).collect();
    for instance in &instances {
        server.put(instance, on_small(json!({}))).await.expect(201);
    }
    for instance in &instances {
        server.ready(instance).await;
    }
    let secret = owner.put(&path::secret("note"), json!({"values": {"a": 1}}));
    secret.await.expect(201);

    let all_at_once = rollouts::resize(json!({"maxInFlight": 50}));
    server.create(rollouts::FLEET, all_at_once).await;
    eventually("the Rollout is done", async || {
        assert!(!is_any_parked(&server).await);
        let rollout = server.get(rollouts::FLEET).await.expect(200);
        (rollout["status"]["done"] == instances.len()).then_some(())
    })
    .await;
}
