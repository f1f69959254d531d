//! The limits on size, against a server that the kernel denies more memory. An input that slipped
//! past its limit would end that server.

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use super::*;

const MIB: usize = 1 << 20;
/// What a server may map beyond what it has when idle.
const ALLOWANCE: usize = 512 * MIB;
/// The most that it may ever have resident. The allocator maps more than it touches.
const PEAK: usize = 256 * MIB;

/// A figure from `/proc`, in bytes.
fn memory(server: &Server, name: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let mut words = status.split_once(name).unwrap().1.split_whitespace();
    words.next().unwrap().parse::<usize>().unwrap() << 10
}

async fn capped_server() -> Server {
    // By default the allocator maps 1 GiB at start, which the cap would then not cover.
    let settings = Server::builder().env("MIMALLOC_ARENA_RESERVE", "32MiB");
    let server = settings.start().await;
    let cap = Some((memory(&server, "VmData:") + ALLOWANCE) as u64);
    let limit = Rlimit {
        current: cap,
        maximum: cap,
    };
    let pid = Pid::from_raw(server.pid() as i32).unwrap();
    prlimit(Some(pid), Resource::Data, limit).unwrap();
    server
}

#[track_caller]
fn assert_modest(server: &Server, input: &str) {
    let peak = memory(server, "VmHWM:");
    println!("after {input}: {} MiB at most", peak / MIB);
    assert!(peak < PEAK, "{input}");
}

/// Each level names the one before it nine times.
fn yaml_bomb(seed: &str) -> String {
    let level = |n: usize| format!("  l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(9));
    let levels: String = (1..30).map(level).collect();
    format!("values:\n  l0: &l0 {seed}\n{levels}")
}

#[tokio::test]
async fn a_body_past_a_limit_is_refused_in_little_memory() {
    let server = capped_server().await;
    let (long, deep) = ("x".repeat(MIB / 2), "[".repeat(MIB / 2));
    let huge = json!({"values": {"a": long.repeat(48)}}).to_string();
    for (input, syntax, body, code, limit) in [
        ("24 MiB", "json", huge, 413, "1 MiB"),
        ("deep JSON", "json", deep.clone(), 400, "64"),
        ("deep YAML", "yaml", format!("values: {deep}"), 400, "64"),
        ("deep block YAML", "yaml", "- ".repeat(MIB / 4), 400, "64"),
        ("aliases of a list", "yaml", yaml_bomb("[]"), 413, "limit"),
        (
            "aliases of a map",
            "yaml",
            yaml_bomb("{a: 1}"),
            413,
            "limit",
        ),
        (
            "aliases of a long text",
            "yaml",
            yaml_bomb(&long),
            413,
            "limit",
        ),
    ] {
        let request = server.request("PUT", &path::secret("s"));
        let reply = request.body(&format!("application/{syntax}"), body).await;
        reply.refused(code, &[limit]);
        assert_modest(&server, input);
    }
    server.put(&path::secret("s"), json!({})).await.expect(201);
}

#[tokio::test]
async fn a_patch_that_doubles_a_document_again_and_again_is_refused_in_little_memory() {
    let server = capped_server().await;
    let secret = path::secret("s");
    let values = json!({"list": [0], "map": {"a": 0}, "text": ["x".repeat(MIB / 2)]});
    let saved = server
        .put(&secret, json!({"values": values}))
        .await
        .expect(201);
    for seed in ["text", "list", "map"] {
        let from = format!("/values/{seed}");
        let doubling = |n| json!({"op": "copy", "from": from, "path": format!("{from}/{n}")});
        let patch = (0..1000).map(doubling).collect();
        server
            .json_patch(&secret, patch)
            .await
            .refused(413, &["1 MiB"]);
        assert_modest(&server, &format!("doubling a {seed}"));
    }
    assert!(server.get(&secret).await.expect(200) == saved);
}

#[tokio::test]
async fn a_catalog_or_a_reply_past_its_limit_is_refused_in_little_memory() {
    let (server, broker) = (capped_server().await, Broker::start());
    let acme = path::broker("acme");
    let padded =
        |size: usize| Script::raw(200, &format!("{}{}", default_catalog(), " ".repeat(size)));
    let says =
        |limit: &'static str| move |object: &Value| object["status"].to_string().contains(limit);

    broker.always(Kind::Catalog, padded(32 * MIB));
    server.create(&acme, json!({"url": broker.url()})).await;
    server.until(&acme, says("limit of 32 MiB")).await;
    assert_modest(&server, "a catalog past the limit");

    broker.always(Kind::Catalog, padded(31 * MIB));
    server.edit(&acme, json!({"relistRequests": 1})).await;
    server.ready(&acme).await;
    assert_modest(&server, "a catalog just within it");

    for (attempt, item) in (2..).zip([r#"{"":0},"#, "0,"]) {
        let mut catalog = default_catalog();
        catalog["services"][0]["metadata"] = json!({"dense": ["ITEMS", 0]});
        let items = item.repeat(31 * MIB / item.len());
        let dense = catalog.to_string().replace(r#""ITEMS","#, &items);
        broker.always(Kind::Catalog, Script::raw(200, &dense));
        server.edit(&acme, json!({"relistRequests": attempt})).await;
        let is_refused = |it: &Value| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && says("2000000 commas")(it)
        };
        server.until(&acme, is_refused).await;
        assert_modest(&server, &format!("a catalog full of {item}"));
    }

    broker.always(Kind::Provision, padded(2 * MIB));
    server.create(&path::instance("db"), small()).await;
    server
        .until(&path::instance("db"), says("limit of 1 MiB"))
        .await;
    assert_modest(&server, "a reply past the limit");
}
