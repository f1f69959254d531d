//! Reaching the database as libpq would: several hosts, sockets, certificates and poolers.

use std::{fs, net::TcpListener};

use serde_json::json;
use sutler_store::libpq::Settings;

use super::cluster::Cluster;
use crate::support::{Process, ReservedPort, Server, eventually, path, psql};

const IS_ENCRYPTED: &str = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

async fn assert_serves(url: &str) {
    let server = Server::builder().flag("--store", url).start().await;
    server.put(&path::secret("a"), json!({})).await.expect(201);
    server.get("/readyz").await.expect(200);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn hosts_that_are_silent_absent_or_read_only_give_way_to_the_next() {
    let primary = Cluster::start();
    let standby = primary.copy();
    standby.run("touch data/standby.signal");
    standby.serve_on(standby.port);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = [
        silent.local_addr().unwrap().port(),
        1,
        standby.port,
        primary.port,
    ];
    let hosts = ports.map(|port| format!("127.0.0.1:{port}")).join(",");
    let options =
        "gssencmode=disable&client_encoding=UTF8&keepalives_count=3&target_session_attrs=primary";
    assert_serves(&format!("postgres://postgres@{hosts}/postgres?{options}")).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_unix_socket_works_whatever_sslmode_says() {
    let cluster = Cluster::start();
    let (folder, port) = (cluster.folder().display(), cluster.port);
    assert_serves(&format!(
        "postgres:///postgres?host={folder}&port={port}&user=postgres&sslmode=require"
    ))
    .await;
}

/// The certificates of PostgreSQL's manual, where a leaf is version 1, and ones that must not pass.
const CERTIFICATES: &str = r#"
    set -e
    version_1=$(openssl req -help 2>&1 | grep -o -- -x509v1 || echo -x509)
    make() {
        name=$1 subject=$2 issuer=$3; shift 3
        openssl req -config /dev/null -newkey ec -pkeyopt "ec_paramgen_curve:${curve:-P-256}" -nodes -subj "/CN=$subject" \
            -keyout "$name.key" -out "$name.crt" ${issuer:+-CA "$issuer.crt" -CAkey "$issuer.key"} "$@"
        cat "$name.crt" ${issuer:+"$issuer.chain"} >"$name.chain"
    }
    authority='-x509 -addext basicConstraints=critical,CA:TRUE'
    make root root '' $authority
    make impostor root '' $authority
    make middle middle root $authority
    make last last root $authority,pathlen:0
    make too-deep too-deep last $authority
    make limited limited root $authority -addext 'nameConstraints=permitted;DNS:example.com'
    make self 127.0.0.1 '' $version_1
    make unnamed 127.0.0.1 root -x509 -addext basicConstraints=CA:FALSE
    make other-name db.example.com root $version_1
    curve=P-521 make unusual 127.0.0.1 root $version_1
    curve=P-521 make strong strong root $authority
    curve=
    for signer in root impostor middle too-deep limited unnamed strong; do make "by-$signer" 127.0.0.1 $signer $version_1; done
    openssl req -new -key by-root.key -subj /CN=127.0.0.1 |
        openssl x509 -req -CA root.crt -CAkey root.key -days -1 -out expired.chain
    cp by-root.key expired.key
    openssl x509 -in by-root.crt -text | grep 'Version: 1'
    chmod 600 *.key
"#;

async fn is_encrypted(url: &str) -> Result<bool, String> {
    let settings = Settings::parse_with_environment(url).unwrap();
    let connection = settings.connect().await.map_err(|error| error.message)?;
    Ok(connection
        .query_one(IS_ENCRYPTED, &[])
        .await
        .unwrap()
        .get(0))
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_certificate_is_checked_as_psql_checks_it_and_never_costs_the_encryption() {
    let cluster = Cluster::start();
    cluster.run(CERTIFICATES);
    let url = |mode: &str, root: &str| {
        let root = cluster.folder().join(format!("{root}.crt"));
        format!(
            "{}?sslmode={mode}&sslrootcert={}",
            cluster.url(),
            root.display()
        )
    };
    let present = async |name: &str| {
        cluster.set("ssl", "off").await;
        cluster
            .set("ssl_cert_file", &format!("../{name}.chain"))
            .await;
        cluster.set("ssl_key_file", &format!("../{name}.key")).await;
        cluster.set("ssl", "on").await;
    };
    // The certificate, the trusted root, and whether verify-ca and verify-full pass.
    let cases = [
        ("self", "self", true, true),
        ("self", "root", false, false),
        ("by-root", "root", true, true),
        ("by-middle", "root", true, true),
        ("unnamed", "root", true, true),
        ("other-name", "root", true, false),
        ("by-impostor", "root", false, false),
        ("by-too-deep", "root", false, false),
        ("by-unnamed", "root", false, false),
        ("expired", "root", false, false),
    ];
    for (name, root, passes_ca, passes_full) in cases {
        present(name).await;
        for version in ["TLSv1.2", "TLSv1.3"] {
            let url = format!("{}?ssl_max_protocol_version={version}", cluster.url());
            assert_eq!(is_encrypted(&url).await, Ok(true), "{name} {version}");
        }
        for (mode, passes) in [("verify-ca", passes_ca), ("verify-full", passes_full)] {
            let url = url(mode, root);
            let (ours, libpq) = (is_encrypted(&url).await, psql(&url, IS_ENCRYPTED));
            assert_eq!(
                [ours.is_ok(), libpq.is_ok()],
                [passes; 2],
                "{name} {mode}: {ours:?} {libpq:?}"
            );
        }
    }

    present("by-root").await;
    let pem = fs::read_to_string(cluster.folder().join("root.crt")).unwrap();
    let saved = format!("\u{FEFF}{}", pem.replace('\n', "\r\n"));
    let utf_16 = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [saved.into_bytes(), utf_16] {
        fs::write(cluster.folder().join("from-windows.crt"), bytes).unwrap();
        assert_eq!(
            is_encrypted(&url("verify-full", "from-windows")).await,
            Ok(true)
        );
    }

    // What Sutler cannot check is an error, and no reason for plain text.
    present("by-limited").await;
    assert!(is_encrypted(&url("prefer", "root")).await.is_err());
    present("by-strong").await;
    assert_eq!(psql(&url("prefer", "root"), IS_ENCRYPTED).unwrap(), "t");
    assert!(is_encrypted(&url("prefer", "root")).await.is_err());
    present("unusual").await;
    assert_eq!(psql(&cluster.url(), IS_ENCRYPTED).unwrap(), "t");
    let refusal = is_encrypted(&cluster.url()).await.unwrap_err();
    assert!(refusal.contains("sslmode=disable"), "{refusal}");

    present("self").await;
    let wrong_root = url("prefer", "root");
    assert_eq!(psql(&wrong_root, IS_ENCRYPTED).unwrap(), "f");
    let server = Server::builder().flag("--store", wrong_root).start().await;
    eventually("the server warns", async || {
        server.logs().contains("plain text").then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_pooler_is_refused_unless_it_is_in_session_mode() {
    let cluster = Cluster::start();
    fs::write(cluster.folder().join("users"), "\"postgres\" \"\"\n").unwrap();
    for (mode, round_robin) in [
        ("transaction", 0),
        ("transaction", 1),
        ("statement", 0),
        ("session", 0),
    ] {
        let reservation = ReservedPort::any();
        let port = reservation.port;
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = trust\nauth_file = users\nmin_pool_size = 3\n\
             pool_mode = {mode}\nserver_round_robin = {round_robin}\n",
            cluster.port
        );
        fs::write(cluster.folder().join("pooler.ini"), settings).unwrap();
        let _pooler = Process::spawn(&mut cluster.command("exec pgbouncer pooler.ini"));
        let url = format!("postgres://postgres@127.0.0.1:{port}/postgres");
        eventually("the pooler answers", async || psql(&url, "SELECT").ok()).await;
        if mode == "session" {
            assert_serves(&url).await;
            continue;
        }
        let data_dir = cluster.folder().join("sutler");
        let server =
            (Server::builder().flag("--store", &url)).flag("--data-dir", data_dir.display());
        let mut server = Process::spawn(&mut server.command());
        assert!(!server.exit().await.success());
        assert!(
            server.stderr().contains("use session mode"),
            "{}",
            server.stderr()
        );
        assert_eq!(cluster.sql("SELECT to_regclass('sutler_head')"), "");
        let timeout = psql(&url, "SHOW statement_timeout").unwrap();
        assert_eq!(timeout, "0", "the pooler's other clients are left alone");
    }
}
