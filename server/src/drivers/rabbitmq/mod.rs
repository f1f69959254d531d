//! RabbitMQ 4 and later, through its management API. An instance is a virtual host, and a binding is a user.
//!
//! A user has every permission in its virtual host and no management tag, so it can only speak the messaging
//! protocols. Queues belong to the virtual host, so they outlive the user who declared them.

mod config;
mod limits;
mod management;
mod server;
mod user;
mod vhost;

use async_trait::async_trait;
use sutler_api::{Faults, JsonObject};
use uuid::Uuid;

use self::{config::Address, limits::Limits, management::Management, vhost::Instance};
use super::{
    driver::{
        Config, Driver, DriverType, Failure, Observation, Offering, Order, Removal, Result, Role,
    },
    settings::Plans,
};

pub const TYPE: DriverType = DriverType {
    class: "rabbitmq",
    schemes: &["rabbitmq+http", "rabbitmq+https"],
    validate: config::validate,
    open,
};

struct RabbitMq {
    management: Management,
    address: Address,
    plans: Plans<Limits>,
    server_id: Uuid,
}

fn open(config: &Config<'_>) -> Result<Box<dyn Driver>> {
    let address = Address::of(config.spec)?;
    Ok(Box::new(RabbitMq {
        management: Management::new(&address, config)?,
        plans: Plans::of(config.spec, &mut Faults::default(), Limits::read),
        server_id: config.server_id,
        address,
    }))
}

#[async_trait]
impl Driver for RabbitMq {
    async fn inspect_server(&self) -> Result<Offering> {
        server::inspect(self).await
    }

    async fn provision(&self, order: &Order<'_>) -> Result<JsonObject> {
        Instance::new(self, order.instance_id)
            .provision(order)
            .await
    }

    async fn update(&self, order: &Order<'_>) -> Result<()> {
        Instance::new(self, order.instance_id).update(order).await
    }

    async fn observe(&self, instance_id: &str) -> Result<Observation> {
        Instance::new(self, instance_id).observe().await
    }

    async fn deprovision(&self, instance_id: &str) -> Result<Removal> {
        Instance::new(self, instance_id).deprovision().await
    }

    async fn bind(
        &self,
        binding_id: &str,
        role: Role,
        order: &Order<'_>,
    ) -> Result<Option<JsonObject>> {
        if role == Role::Reader {
            let words = "RabbitMQ has no readers, since consuming a message removes it";
            return Err(Failure::Refused(words.to_owned()));
        }
        Instance::new(self, order.instance_id)
            .bind(binding_id)
            .await
    }

    async fn observe_binding(&self, instance_id: &str, binding_id: &str) -> Result<Role> {
        Instance::new(self, instance_id)
            .observe_binding(binding_id)
            .await
    }

    async fn unbind(&self, instance_id: &str, binding_id: &str) -> Result<Removal> {
        Instance::new(self, instance_id).unbind(binding_id).await
    }
}
