//! A tenant's connection. A collection is a durable queue.

use amqprs::{
    BasicProperties, FieldTable,
    channel::{
        BasicGetArguments, BasicPublishArguments, Channel, QueueBindArguments,
        QueueDeclareArguments, QueueDeleteArguments,
    },
    connection::{Connection, OpenConnectionArguments},
    error::Error,
};
use serde_json::Value;

use crate::drivers::{fixture::Client, setup::text};

pub struct Amqp(Connection);

impl Amqp {
    pub async fn open(credentials: &Value, vhost: &str) -> Result<Self, String> {
        let [host, user, password] =
            ["host", "username", "password"].map(|key| text(&credentials[key]));
        let port = credentials["port"].as_u64().unwrap().try_into().unwrap();
        let mut arguments = OpenConnectionArguments::new(host, port, user, password);
        let opened = Connection::open(arguments.virtual_host(vhost)).await;
        opened.map(Self).map_err(|error| error.to_string())
    }

    pub async fn declare(&self, queue: &str, arguments: &[(&str, &str)]) -> Result<(), String> {
        let mut table = FieldTable::new();
        for &(name, value) in arguments {
            let value = value
                .parse()
                .map_or_else(|_| value.into(), amqprs::FieldValue::I);
            table.insert(name.try_into().unwrap(), value);
        }
        let declaration = QueueDeclareArguments::durable_client_named(queue)
            .arguments(table)
            .finish();
        self.on_channel(async |channel| channel.queue_declare(declaration).await.map(drop))
            .await
    }

    /// Returns once the message is on disk.
    pub async fn publish(&self, queue: &str, value: &str) -> Result<(), String> {
        self.on_channel(async |channel| {
            channel.tx_select().await?;
            let persistent = BasicProperties::default().with_persistence(true).finish();
            channel
                .basic_publish(
                    persistent,
                    value.into(),
                    BasicPublishArguments::new("", queue),
                )
                .await?;
            channel.tx_commit().await
        })
        .await
    }

    async fn on_channel<T>(
        &self,
        work: impl AsyncFnOnce(&Channel) -> Result<T, Error>,
    ) -> Result<T, String> {
        let done = async {
            let channel = self.0.open_channel(None).await?;
            let result = work(&channel).await?;
            channel.close().await.map(|()| result)
        };
        done.await.map_err(|error: Error| error.to_string())
    }
}

impl Client for Amqp {
    async fn add(&self, collection: &str, value: &str) -> Result<(), String> {
        self.declare(collection, &[]).await?;
        self.publish(collection, value).await
    }

    /// Nothing is acknowledged, so the messages go back when the channel closes.
    async fn read(&self, collection: &str) -> Result<Vec<String>, String> {
        self.on_channel(async |channel| {
            let mut values = Vec::new();
            while let Some((_, _, body)) = channel
                .basic_get(BasicGetArguments::new(collection))
                .await?
            {
                values.push(String::from_utf8(body).unwrap());
            }
            Ok(values)
        })
        .await
    }

    async fn alter(&self, collection: &str) -> Result<(), String> {
        let binding = QueueBindArguments::new(collection, "amq.topic", "#");
        self.on_channel(async |channel| channel.queue_bind(binding).await)
            .await
    }

    async fn remove(&self, collection: &str) -> Result<(), String> {
        let deletion = QueueDeleteArguments::new(collection);
        self.on_channel(async |channel| channel.queue_delete(deletion).await.map(drop))
            .await
    }

    async fn leave_traces(&self) {
        let exclusive = QueueDeclareArguments::exclusive_server_named();
        let declared = self.on_channel(async |channel| channel.queue_declare(exclusive).await);
        declared.await.unwrap();
    }
}
