//! `postgres://` URLs: their TLS modes, and errors that never show the password.

use sutler_store::{Location, Options, Store, postgres::Session};

use crate::support::*;

#[tokio::test]
async fn a_bad_url_is_refused_with_the_cure_and_without_its_password() {
    // A server that hangs up on everyone.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap();
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let cases = [
        (
            format!("mysql://me:hunter2@{host}/db"),
            "must look like postgres://",
        ),
        (format!("postgres://me:x@hunter2@{host}/db"), "%40"),
        ("postgres://me:hunter2/db".into(), "port"),
        (
            format!("postgres://me:hunter2@{host}/db?sslmod=require"),
            "sslmod",
        ),
        (
            format!("postgres://me:hunter2@{host}/db?sslmode=yes"),
            "verify-full",
        ),
        (
            format!("postgres://me:hunter2@{host}/db?sslmode=require&sslrootcert=system"),
            "needs sslmode=verify-full",
        ),
        (
            format!("postgres://me:hunter2@{host}/db?sslrootcert=/no%20such/file"),
            "/no such/file",
        ),
        (format!("postgres://me:hunter2@{host}/db"), "cannot connect"),
    ];
    for (url, words) in cases {
        let refusal = Store::open(Options::new(Location::Postgres(url)))
            .await
            .err()
            .unwrap()
            .to_string();
        assert!(
            refusal.contains(words) && !refusal.contains("hunter2"),
            "{refusal}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn sslmode_means_what_it_does_in_libpq() {
    let url = lane_setting("SUTLER_TEST_POSTGRES");
    let certificates = lane_setting("SUTLER_TEST_CERTIFICATES");
    let cases = [
        ("127.0.0.1", "disable", None, Ok(false), "TLS is off"),
        (
            "127.0.0.1",
            "allow",
            None,
            Ok(false),
            "plain is tried first",
        ),
        ("127.0.0.1", "prefer", None, Ok(true), "TLS is tried first"),
        (
            "127.0.0.1",
            "require",
            None,
            Ok(true),
            "with no roots, any certificate will do",
        ),
        (
            "127.0.0.1",
            "require",
            Some("stranger"),
            Err("UnknownIssuer"),
            "roots that are given are used",
        ),
        (
            "localhost",
            "verify-ca",
            Some("ca"),
            Ok(true),
            "the name is not checked",
        ),
        (
            "127.0.0.1",
            "verify-ca",
            Some("stranger"),
            Err("UnknownIssuer"),
            "the issuer is checked",
        ),
        (
            "127.0.0.1",
            "verify-full",
            Some("ca"),
            Ok(true),
            "issuer and name match",
        ),
        (
            "localhost",
            "verify-full",
            Some("ca"),
            Err("not valid for name"),
            "the name is checked",
        ),
    ];
    for (host, mode, root, expected, reason) in cases {
        let root = root
            .map(|name| format!("&sslrootcert={certificates}/{name}.crt"))
            .unwrap_or_default();
        let url = format!("{}?sslmode={mode}{root}", url.replace("127.0.0.1", host));
        match (Session::for_maintenance(&url).await, expected) {
            (Ok(session), Ok(encrypted)) => {
                let sql = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
                assert_eq!(
                    session
                        .client
                        .query_one(sql, &[])
                        .await
                        .unwrap()
                        .get::<_, bool>(0),
                    encrypted,
                    "{reason}"
                );
            }
            (Err(error), Err(words)) => {
                assert!(error.to_string().contains(words), "{reason}: {error}")
            }
            (outcome, _) => panic!("{reason}: {:?}", outcome.err()),
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn commits_are_synchronous_whatever_the_url_asks() {
    let url = format!(
        "{}?options=-csynchronous_commit%3Doff",
        lane_setting("SUTLER_TEST_POSTGRES")
    );
    let session = Session::for_maintenance(&url).await.unwrap();
    let setting = session
        .client
        .query_one("SHOW synchronous_commit", &[])
        .await
        .unwrap();
    assert_eq!(setting.get::<_, &str>(0), "on");
}
