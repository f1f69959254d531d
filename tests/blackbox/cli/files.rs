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
