//! `sutler serve --demo`: one command to a bucket that can be used.

use serde_json::json;

use super::user::App;
use crate::support::*;

const INSTANCE: &str = "namespaces/default/serviceinstances/example";
const BINDING: &str = "namespaces/default/servicebindings/example";

/// An application with the token and the URI of the first curl line that the server prints.
pub async fn printed_app(server: &Server) -> App {
    let whole = async || Some(server.stdout()).filter(|text| text.contains("#token="));
    let printed = eventually("the server prints its curl lines", whole).await;
    let line = printed.lines().find(|line| line.contains("curl ")).unwrap();
    let quoted: Vec<_> = line.split('\'').collect();
    let token = quoted[1].strip_prefix("Authorization: Bearer ").unwrap();
    App::new(quoted[3].strip_suffix("/greeting").unwrap(), token)
}

fn demo() -> ServerBuilder {
    Server::builder().switch("--demo")
}

#[tokio::test]
async fn the_printed_credentials_store_a_value_until_the_binding_is_deleted() {
    let server = demo().without("SUTLER_ADMIN_TOKEN").start().await;
    let app = printed_app(&server).await;
    assert!(
        app.uri
            .starts_with(&format!("{}/demo/buckets/", server.url())),
        "{}",
        app.uri
    );
    assert!(
        server
            .stdout()
            .contains(&format!("{}/#token={}", server.url(), server.token()))
    );
    app.store("greeting", "hello").await.expect(204);
    assert_eq!(app.read("greeting").await, "hello");

    // The admin token is no key to the broker or its buckets.
    server.get(&app.uri).await.expect(401);
    server.get("/demo/v2/catalog").await.expect(401);
    server.remove(BINDING).await;
    app.call("GET", "/greeting").await.expect(401);
}

#[tokio::test]
async fn without_the_flag_there_is_no_demo() {
    let server = Server::start().await;
    server.get("/demo/v2/catalog").await.expect(404);
    assert_eq!(server.get("brokers").await.names(), [""; 0]);
}

#[tokio::test]
async fn the_example_grows_with_progress_and_keeps_its_values_across_restarts() {
    let mut server = demo().start().await;
    let app = printed_app(&server).await;
    app.store("greeting", "hello").await.expect(204);
    let mut watch = server.watch("namespaces/default/serviceinstances").await;
    server
        .edit(
            INSTANCE,
            json!({"plan": "large", "parameters": {"size": 5}}),
        )
        .await;
    let progress = watch
        .until(|event| event.to_string().contains("% done"))
        .await;
    assert!(is_true(&progress.last().unwrap()["object"], "Ready"));

    server.restart().await;
    printed_app(&server).await;
    server.until_true(INSTANCE, "UpToDate").await;
    let bucket = json!({"plan": "large", "size": 5, "region": null, "keys": ["greeting"]});
    assert_eq!(app.call("GET", "").await.expect(200), bucket);

    server
        .restart_with(|settings| settings.flag("--listen", "127.0.0.1:0"))
        .await;
    let moved = printed_app(&server).await;
    assert!(moved.uri.starts_with(server.url()), "{}", moved.uri);
    assert_eq!(moved.read("greeting").await, "hello");
}

#[tokio::test]
async fn the_demo_works_behind_a_certificate_that_nobody_trusts() {
    let files = tempfile::TempDir::new().unwrap();
    let (cert, key) = (files.path().join("cert.pem"), files.path().join("key.pem"));
    let made = rcgen::generate_simple_self_signed(["sutler.example.com".to_owned()]).unwrap();
    std::fs::write(&cert, made.cert.pem()).unwrap();
    std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    let settings = demo()
        .flag("--tls-cert", cert.display())
        .flag("--tls-key", key.display());
    let mut server = settings.start().await;
    printed_app(&server)
        .await
        .store("greeting", "hello")
        .await
        .expect(204);

    server.restart().await;
    assert_eq!(printed_app(&server).await.read("greeting").await, "hello");
}
