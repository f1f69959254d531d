//! How the console's files are served. What they do in a browser is the `console` interop lane's job.

use crate::support::*;

#[tokio::test]
async fn the_files_need_no_token_and_come_under_a_strict_policy() {
    let server = Server::start().await;
    let visitor = server.anonymous();
    for (path, media_type) in [
        ("/", "text/html; charset=utf-8"),
        ("/console/main.js", "text/javascript; charset=utf-8"),
        ("/console/styles/base.css", "text/css; charset=utf-8"),
        ("/console/icon.svg", "image/svg+xml"),
    ] {
        let reply = visitor.get(path).await;
        assert_eq!(reply.status, 200, "{path}");
        assert_eq!(reply.header("content-type"), Some(media_type), "{path}");
        assert_eq!(reply.header("x-content-type-options"), Some("nosniff"));
        let policy = reply.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'self';"), "{policy}");
        assert!(!policy.contains("unsafe"), "{policy}");
    }
    let missing = visitor.get("/console/missing.js").await;
    missing.refused(404, &["no such route"]);
}

#[tokio::test]
async fn a_file_is_sent_again_only_when_the_tag_differs() {
    let server = Server::start().await;
    let page = server.get("/").await;
    let tag = page.header("etag").unwrap();

    let same = server.get("/").header("if-none-match", tag).await;
    assert_eq!((same.status, same.text.as_str()), (304, ""));
    let other = server.get("/console/main.js").header("if-none-match", tag);
    assert_eq!(other.await.status, 200);
}
