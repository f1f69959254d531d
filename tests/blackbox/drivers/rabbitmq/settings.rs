//! What an admin sets up, and what a server that cannot take more says.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Setup,
    node::{ADMIN_PASSWORD, Node},
};
use crate::{
    drivers::{command_line::User, fixture::Fixture, setup::*},
    support::*,
};

const PIKA: &str = "
import os, pika
channel = pika.BlockingConnection(pika.URLParameters(os.environ['AMQP_URL'])).channel()
channel.queue_declare('jobs', durable=True)
channel.confirm_delivery()
channel.basic_publish('', 'jobs', os.environ['AMQP_URL'].partition(':')[0])
print(channel.basic_get('jobs', auto_ack=True)[2].decode())
";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs RabbitMQ and pika"]
async fn pika_works_under_sutler_run_with_and_without_tls() {
    let node = Node::fresh().await;
    let authority = fs::read_to_string(node.daemon.home().join("ca.pem")).unwrap();
    let user = User::with_files(&[
        ("password", ADMIN_PASSWORD),
        ("ca.pem", &authority),
        ("app.py", PIKA),
    ])
    .await;
    let add = |url: &str| format!("broker add mq --url {url} --password-file password --update");
    let secure = add(&format!(
        "rabbitmq+https://sutler@localhost:{}",
        node.management_tls_port
    ));
    let plain = add(&format!(
        "rabbitmq+http://sutler@127.0.0.1:{}/api/",
        node.management_port
    ));

    user.ok(&secure).await;
    let distrusts = |broker: &Value| messages(broker).contains("certificate");
    user.sutler.until("brokers/mq", distrusts).await;
    for (register, scheme) in [(plain, "amqp"), (secure + " --ca-bundle ca.pem", "amqps")] {
        user.ok(&format!("{register} --wait")).await;
        user.ok("provision jobs --class rabbitmq --wait").await;
        user.ok("bind jobs --name worker --wait").await;
        assert_eq!(
            user.ok("run --binding worker -- python3 app.py")
                .await
                .trim(),
            scheme
        );
        user.ok("deprovision jobs --cascade --wait").await;
    }
    assert_eq!(node.inventory().await, Default::default());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs RabbitMQ"]
async fn a_queue_limit_is_restored_and_goes_with_its_setting() {
    let mut setup = Setup::start().await;
    setup.observe_often().await;
    setup
        .offer(json!([{"name": "small", "settings": {"queueSize": "2MB"}}]))
        .await;
    let vhost = setup.provision("db").await;
    let policies = format!("operator-policies/{vhost}");
    let becomes = async |wanted: Value| {
        let has_it =
            async || (setup.server.get(&policies).await[0]["definition"] == wanted).then_some(());
        eventually(&format!("the policy is {wanted}"), has_it).await;
    };
    setup
        .server
        .api(Method::DELETE, &format!("{policies}/sutler"), Value::Null)
        .await;
    becomes(json!({"max-length-bytes": 2_000_000, "overflow": "reject-publish"})).await;
    setup.offer(json!([{"name": "small"}])).await;
    becomes(Value::Null).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs RabbitMQ"]
async fn a_full_server_refuses_with_nothing_made() {
    let setup = Setup::start().await;
    let refusal = async |name: &str| {
        setup.order(name).await;
        let stalled = setup.sutler.stalled(&path::instance(name)).await;
        assert!(setup.server.inventory().await.others.is_empty());
        messages(&stalled)
    };
    setup
        .server
        .administer("rabbitmqctl set_disk_free_limit 1000000GB")
        .await;
    assert_says(&refusal("first").await, &["disk alarm", "make room"]);
    setup
        .server
        .administer("rabbitmqctl set_disk_free_limit 50MB")
        .await;

    for number in 1..6 {
        setup.server.make_foreign(&format!("other{number}")).await;
    }
    assert_says(&refusal("second").await, &["RabbitMQ says", "limit"]);
}
