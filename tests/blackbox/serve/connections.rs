//! TLS, timeouts, caps and CORS.

use std::{fs, path::Path};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{ADMIN_TOKEN, Api, PATIENCE, Server, eventually, path};

/// Writes a new certificate and key, and gives the certificate.
fn issue_certificate(directory: &Path) -> String {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(directory.join("cert.pem"), issued.cert.pem()).unwrap();
    fs::write(
        directory.join("key.pem"),
        issued.signing_key.serialize_pem(),
    )
    .unwrap();
    issued.cert.pem()
}

async fn send_raw(server: &Server, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.url().trim_start_matches("http://"))
        .await
        .unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

async fn read_until_closed(mut stream: TcpStream) -> String {
    let mut text = String::new();
    tokio::time::timeout(PATIENCE, stream.read_to_string(&mut text))
        .await
        .expect("the server hangs up")
        .unwrap();
    text
}

#[tokio::test]
async fn a_renewed_certificate_is_served_without_a_restart_and_a_broken_one_is_not() {
    let directory = TempDir::new().unwrap();
    let first = issue_certificate(directory.path());
    let server = Server::builder()
        .flag("--tls-cert", directory.path().join("cert.pem").display())
        .flag("--tls-key", directory.path().join("key.pem").display())
        .trusting(&first)
        .start()
        .await;
    let connects = async |pem: &str| {
        Api::trusting(server.url(), Some(pem))
            .get("/healthz")
            .try_send()
            .await
            .ok()
    };

    fs::write(directory.path().join("cert.pem"), "half written").unwrap();
    eventually("the fault is logged", async || {
        server.logs().contains("keeping the old").then_some(())
    })
    .await;
    assert!(connects(&first).await.is_some());

    let second = issue_certificate(directory.path());
    eventually("the new certificate is served", async || {
        connects(&second).await
    })
    .await;
    assert!(connects(&first).await.is_none());
}

#[tokio::test]
async fn slow_headers_and_slow_bodies_are_cut_off() {
    let server = Server::builder()
        .flag("--client-timeout", "1s")
        .start()
        .await;
    let headers = send_raw(&server, "GET /healthz HTTP/1.1\r\nHost: x\r\n").await;
    let head = format!(
        "PUT /apis/sutler/v1/accounts/a HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\n"
    );
    let body = send_raw(&server, &format!("{head}Content-Length: 100\r\n\r\n{{")).await;
    assert!(!read_until_closed(headers).await.contains("200 OK"));
    assert!(read_until_closed(body).await.starts_with("HTTP/1.1 408"));
}

#[tokio::test]
async fn hanging_up_does_not_cancel_a_write() {
    let server = Server::start().await;
    let head = format!(
        "PUT /apis/sutler/v1/{} HTTP/1.1\r\nHost: x\r\n",
        path::secret("s")
    );
    // While it is stopped, the request and the hang-up both arrive before it reads either.
    let pid = Pid::from_raw(server.pid().try_into().unwrap()).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    drop(
        send_raw(
            &server,
            &format!("{head}Authorization: Bearer {ADMIN_TOKEN}\r\nContent-Length: 2\r\n\r\n{{}}"),
        )
        .await,
    );
    kill_process(pid, Signal::CONT).unwrap();
    eventually("it is stored", async || {
        (server.get(&path::secret("s")).await.status == 200).then_some(())
    })
    .await;
}

#[tokio::test]
async fn each_account_has_its_own_cap_on_watches() {
    let server = Server::builder().flag("--max-watches", 2).start().await;
    let greedy = server.account("greedy", "viewer", &["shop"]).await;
    let open = [greedy.watch("events").await, greedy.watch("stacks").await];
    greedy
        .get("events?watch=true")
        .await
        .refused(429, &["2 watches"]);
    server.watch("events").await;
    drop(open);
    eventually("there is room again", async || {
        (greedy.get("events?watch=true").stream().await.status() == 200).then_some(())
    })
    .await;
}

#[tokio::test]
async fn cors_is_off_unless_the_origin_is_named() {
    let allowed = async |server: &Server, origin: &str| {
        let preflight = server
            .anonymous()
            .request("OPTIONS", "brokers")
            .header("access-control-request-method", "GET");
        preflight
            .header("origin", origin)
            .await
            .header("access-control-allow-origin")
            .is_some()
    };
    let mut server = Server::start().await;
    assert!(!allowed(&server, "https://portal.example.com").await);
    server
        .restart_with(|settings| settings.flag("--cors-origins", "https://portal.example.com/"))
        .await;
    assert!(allowed(&server, "https://portal.example.com").await);
    assert!(!allowed(&server, "https://other.example.com").await);
}
