//! Token, password, key and certificate files, as editors and Windows save them.

use super::*;

/// `text` with Windows line ends: in UTF-8 with a mark, and as PowerShell's `>` writes it.
fn as_saved_on_windows(text: &str) -> [Vec<u8>; 2] {
    let marked = format!("\u{FEFF}{}\r\n", text.trim_end().replace('\n', "\r\n"));
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [marked.into(), utf16]
}

#[tokio::test]
async fn a_brokers_password_or_token_is_read_as_typed_or_refused_by_its_cause() {
    let (server, broker) = (Server::start().await, Broker::start());
    let secret = "namespaces/sutler-system/secrets/acme";
    let add = |flags| {
        cli(
            &server,
            &format!("broker add acme --update --url {} {flags} -", broker.url()),
        )
    };
    for (flags, key) in [
        ("--username u --password-file", "password"),
        ("--bearer-token-file", "token"),
    ] {
        let before = server.get(secret).await.body;
        for (content, cause) in [
            (&b""[..], "is empty"),
            (b"\xEF\xBB\xBF \r\n", "is empty"),
            (b"user\nhunter2\n", "several lines"),
            (b"hunter2\x1A", "control character"),
            (b"hunter2\xE9", "save it as UTF-8"),
        ] {
            let said = add(flags)
                .input(content)
                .fails(&["standard input", cause])
                .await;
            assert!(!said.contains("hunter2"), "{said}");
        }
        assert_eq!(server.get(secret).await.body["values"], before["values"]);
        for content in as_saved_on_windows("\nhunter2") {
            add(flags).input(content).exits(0).await;
            assert_eq!(server.get(secret).await.body["values"][key], "hunter2");
        }
    }
    let spaced = add("--username u --password-file")
        .input("hunter2 \n")
        .exits(0)
        .await;
    assert_has(&spaced.err, &["ends with a space"]);
    add("--ca-bundle").fails(&["is empty"]).await;
    add("--bearer-token-file")
        .input("Bearer abc")
        .fails(&["the word Bearer"])
        .await;
}

#[tokio::test]
async fn the_servers_token_key_and_certificate_files_may_be_saved_on_windows() {
    let files = tempfile::TempDir::new().unwrap();
    let path = |name: &str| files.path().join(name);
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let other = rcgen::generate_simple_self_signed(["other".to_owned()]).unwrap();
    let texts = [
        (
            "data/admin.token",
            "saved-in-an-editor-0123456789".to_owned(),
        ),
        ("key", format!("{}=", "A".repeat(43))),
        ("tls.crt", issued.cert.pem()),
        ("tls.key", issued.signing_key.serialize_pem()),
        // Two files, joined with `cat`.
        (
            "ca.crt",
            format!("{}\u{FEFF}{}", other.cert.pem(), issued.cert.pem()),
        ),
    ];
    let settings = Server::builder()
        .on_sled()
        .without("SUTLER_ADMIN_TOKEN")
        .flag("--data-dir", path("data").display())
        .flag("--key-file", path("key").display())
        .flag("--tls-cert", path("tls.crt").display())
        .flag("--tls-key", path("tls.key").display());
    let local = |line| {
        offline(line)
            .env("SUTLER_DATA_DIR", path("data"))
            .env("SUTLER_CA_FILE", path("ca.crt"))
    };
    for (form, outcome) in [(0, "created"), (1, "unchanged")] {
        for (name, text) in &texts {
            write(&path(name), &as_saved_on_windows(text)[form]);
        }
        let mut server = Process::spawn(&mut settings.command());
        shown(&server, "is listening").await;
        let secret = "{kind: Secret, metadata: {name: a}, values: {b: c}}";
        local("apply -f -").input(secret).prints(&[outcome]).await;
        let pasted = format!("\u{FEFF}{}\r", texts[0].1);
        local("whoami")
            .env("SUTLER_TOKEN", pasted)
            .prints(&["admin"])
            .await;
        server.terminate().await;
    }
    write(&path("data/admin.token"), "# the token\nabc\n");
    let mut server = Process::spawn(&mut settings.command());
    assert!(!server.exit().await.success());
    assert_has(&server.stderr(), &["admin.token has several lines"]);
}
