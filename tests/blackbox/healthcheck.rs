//! `sutler healthcheck`, which is the container image's probe.

use std::{fs, path::Path};

use tempfile::TempDir;

use crate::support::*;

async fn is_healthy(data_dir: &Path, url: &str) -> bool {
    let (_, address) = url.split_once("://").unwrap();
    let mut command = sutler();
    command
        .arg("healthcheck")
        .env("SUTLER_DATA_DIR", data_dir)
        .env("SUTLER_LISTEN", address);
    Process::spawn(&mut command).exit().await.success()
}

#[tokio::test]
async fn the_health_check_finds_the_server_with_and_without_tls_and_fails_once_it_has_gone() {
    let elsewhere = TempDir::new().unwrap();
    let made = rcgen::generate_simple_self_signed(["sutler.example.com".to_owned()]).unwrap();
    let (certificate, key) = (
        elsewhere.path().join("tls.crt"),
        elsewhere.path().join("tls.key"),
    );
    fs::write(&certificate, made.cert.pem()).unwrap();
    fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    let with_tls = Server::builder()
        .flag("--tls-cert", certificate.display())
        .flag("--tls-key", key.display());

    for settings in [Server::builder(), with_tls] {
        let mut server = settings.start().await;
        let (data_dir, url) = (server.data_dir(), server.url().to_owned());
        assert!(
            is_healthy(&data_dir, &url).await,
            "{url}, by its data directory"
        );
        assert!(
            is_healthy(elsewhere.path(), &url).await,
            "{url}, by its address"
        );
        server.kill();
        assert!(
            !is_healthy(&data_dir, &url).await,
            "{url}, when it has gone"
        );
    }
}
