//! The RabbitMQ driver. `tests/interop/driver-rabbitmq/run` runs these.

mod amqp;
mod fixture;
mod node;
mod settings;
mod tenants;

use node::Node;

type Setup = super::setup::Setup<Node>;

driver_suite!(Node, "needs RabbitMQ");
