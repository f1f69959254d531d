//! Brokers, and the classes and plans that are kept in step with each one's catalog.

mod auth_secret;
mod client;
mod driver_host;
mod fetch;
mod forecast;
mod mirror;
mod naming;
mod outages;
mod pass;
pub mod record;
mod relist;
mod rules;
mod visibility;
mod withdrawn;

pub use client::BrokerClient;
pub use forecast::forecast;
pub use relist::{relist_driver_soon, relist_soon};

use sutler_api::{Broker, ServiceClass, ServicePlan};

use self::record::{CLASS_IDS, CLASS_NAMES, PLAN_IDS, WITHDRAWN_PLANS};
use crate::{
    core::{
        access::Readers,
        admission::{Hook, Stage},
        feature::{Feature, Kind},
    },
    secrets::record::SECRET_READERS,
};

pub fn feature() -> Feature {
    Feature::default()
        .kind(
            Kind::<Broker>::new()
                .indexes(&[SECRET_READERS])
                .controller(|| relist::BrokerController),
        )
        .kind(
            Kind::<ServiceClass>::new()
                .readable_by(Readers::VIEWERS)
                .filtered_by(visibility::of_visible_brokers)
                .indexes(&[CLASS_IDS, CLASS_NAMES]),
        )
        .kind(
            Kind::<ServicePlan>::new()
                .readable_by(Readers::VIEWERS)
                .filtered_by(visibility::of_visible_brokers)
                .indexes(&[PLAN_IDS, WITHDRAWN_PLANS])
                .controller(|| withdrawn::WithdrawnPlanController),
        )
        .hook(
            Stage::Deletion,
            Hook::on(|write| Box::pin(auth_secret::refuse_deletion(write))),
        )
        .hook(
            Stage::Consequences,
            Hook::on(|write| Box::pin(outages::log_catalog(write))),
        )
        .resident(record::RESIDENT)
        .examples(include_str!("examples.yaml"))
}
