//! A Broker's address, credentials and certificates.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::*;

const SECRET: &str = "namespaces/sutler-system/secrets/acme";

/// A server that would not try again by itself for an hour.
async fn patient_server() -> Server {
    let builder = Server::builder()
        .flag("--retry-min", "1h")
        .flag("--retry-max", "1h");
    builder.flag("--broker-timeout", "1h").start().await
}

#[tokio::test]
async fn a_faulty_spec_is_refused_with_the_field_and_no_password() {
    let server = Server::start().await;
    for (field, value) in [
        ("url", json!("")),
        ("url", json!("broker.invalid")),
        ("url", json!("ftp://127.0.0.1")),
        ("url", json!("http://user:hunter2@127.0.0.1:1")),
        ("url", json!("http://127.0.0.1:1/?key=hunter2")),
        ("auth", json!({"secretRef": {"name": "No Name"}})),
        ("caBundle", json!("not a certificate")),
        ("osbVersion", json!("2.17\n")),
        ("relistInterval", json!("often")),
        ("maxConcurrentRequests", json!(0)),
        ("visibleTo", json!(["Team A"])),
        (
            "catalogRestrictions",
            json!({"serviceClass": ["spec.externalName in kv"]}),
        ),
        (
            "catalogRestrictions",
            json!({"servicePlan": ["spec.gratis=true"]}),
        ),
    ] {
        let mut spec = json!({"url": "http://127.0.0.1:1"});
        spec[field] = value;
        let reply = server.put(ACME, json!({"spec": spec})).await;
        reply.refused(422, &[&format!("spec.{field}")]);
        assert!(!reply.text.contains("hunter2"), "{reply}");
    }
}

#[tokio::test]
async fn correcting_the_secret_makes_the_broker_ready_at_once() {
    let (server, broker) = (patient_server().await, Broker::start());
    broker.require_password("right-password");
    let spec = json!({"url": broker.url(), "auth": {"secretRef": {"name": "acme"}}});
    let created = server.put(ACME, json!({"spec": spec})).await;
    assert!(
        created
            .header("warning")
            .unwrap()
            .contains("does not exist")
    );
    failing(&server, "AuthSecretUnusable").await;
    assert_eq!(broker.count(Kind::Catalog), 0);

    let values = |password| json!({"values": {"username": Broker::USERNAME, "password": password}});
    server
        .put(SECRET, values("wrong-password"))
        .await
        .expect(201);
    assert!(is_false(
        &failing(&server, "AuthenticationFailed").await,
        "Ready"
    ));
    server
        .put(SECRET, values("right-password"))
        .await
        .expect(200);
    server.ready(ACME).await;
}

#[tokio::test]
async fn a_changed_secret_is_used_for_the_very_next_call() {
    let broker = Broker::start();
    let server = serving(&broker).await;
    server
        .put(SECRET, json!({"values": {"token": "new-token\n"}}))
        .await
        .expect(200);
    server
        .provision("orders", json!({"class": "kv", "plan": "small"}))
        .await;
    assert_eq!(
        broker.calls(Kind::Provision)[0].headers["authorization"],
        "Bearer new-token"
    );
}

#[tokio::test]
async fn credentials_that_a_broker_echoes_are_redacted() {
    let broker = Broker::start();
    let server = serving(&broker).await;
    let header = broker.calls(Kind::Catalog)[0].headers["authorization"].clone();
    broker.always(
        Kind::Catalog,
        Script::error(401, &format!("got {} in {header}", Broker::PASSWORD)),
    );
    server.edit(ACME, json!({"relistRequests": 1})).await;

    let seen = failing(&server, "AuthenticationFailed").await;
    assert!(message(&seen, "Reconciling").ends_with("got <redacted> in Basic <redacted>"));
    let events = server.get("namespaces/sutler-system/events").await.text;
    assert!(events.contains("AuthenticationFailed"));
    assert!(!(events + &server.logs()).contains(Broker::PASSWORD));
}

#[tokio::test]
async fn correcting_the_url_does_not_wait_for_a_hanging_fetch() {
    let (server, hanging, sound) = (patient_server().await, Broker::start(), Broker::start());
    hanging.always(Kind::Catalog, Script::hang());
    server.create(ACME, json!({"url": hanging.url()})).await;
    hanging.received(Kind::Catalog, 1).await;
    server
        .edit(
            ACME,
            json!({"url": format!("{}/osb/", sound.url()), "osbVersion": "2.14"}),
        )
        .await;
    server.ready(ACME).await;

    let call = &sound.calls(Kind::Catalog)[0];
    assert_eq!(call.path, "/osb/v2/catalog");
    assert_eq!(call.headers["x-broker-api-version"], "2.14");
    assert!(!call.headers.contains_key("authorization"));
}

#[tokio::test]
async fn a_loopback_broker_needs_no_system_certificates_and_ignores_the_proxy() {
    let (proxy, broker) = (Broker::start(), Broker::start());
    let builder = Server::builder()
        .env("HTTP_PROXY", proxy.url())
        .env("NO_PROXY", "")
        .env("no_proxy", "");
    let server = builder
        .env("SSL_CERT_FILE", "/nonexistent")
        .env("SSL_CERT_DIR", "/nonexistent")
        .start()
        .await;
    server.register("acme", &broker).await;
    assert!(proxy.log().is_empty());
}

/// Serves `broker` over TLS with a self-signed certificate. Gives the URL and the certificate.
async fn behind_tls(broker: &Broker, name: &str, is_ca: IsCa) -> (String, String) {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.is_ca = is_ca;
    let certificate = params.self_signed(&key).unwrap();
    #[allow(deprecated, reason = "ring builds without cmake")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der().clone()],
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        );
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let plain_address = broker.url().replace("http://", "");
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (handshake, plain_address) = (acceptor.accept(socket), plain_address.clone());
            tokio::spawn(async move {
                let mut plain = TcpStream::connect(plain_address).await?;
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut plain).await
            });
        }
    });
    (url, certificate.pem())
}

#[tokio::test]
async fn a_tls_broker_is_trusted_only_by_its_own_certificate_and_name() {
    let (server, broker) = (Server::start().await, Broker::start());
    let authority = || IsCa::Ca(BasicConstraints::Unconstrained);
    let plain = behind_tls(&broker, "127.0.0.1", IsCa::NoCa).await;
    let marked = behind_tls(&broker, "127.0.0.1", authority()).await;
    let misnamed = behind_tls(&broker, "broker.invalid", authority()).await;
    for (url, bundle, is_trusted, case) in [
        (&plain.0, Some(&plain.1), true, "self-signed"),
        (
            &marked.0,
            Some(&marked.1),
            true,
            "self-signed, and marked as an authority",
        ),
        (&plain.0, None, false, "no bundle"),
        (&marked.0, Some(&plain.1), false, "another's certificate"),
        (&misnamed.0, Some(&misnamed.1), false, "another host's name"),
    ] {
        server
            .create(ACME, json!({"url": url, "caBundle": bundle}))
            .await;
        let tried = |it: &Value| {
            is_true(it, "Ready") || it["status"].to_string().contains("BrokerUnreachable")
        };
        let seen = server.until(ACME, tried).await;
        assert_eq!(is_true(&seen, "Ready"), is_trusted, "{case}: {seen:#}");
        server.remove(ACME).await;
    }
}
