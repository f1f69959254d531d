//! Secrets: named values that are stored sealed.

pub mod record;

pub use record::SecretValues;

use sutler_api::{Role, Secret};

use crate::core::{
    access::Readers,
    admission::Rules,
    feature::{Feature, Kind},
};

impl Rules for Secret {}

pub fn feature() -> Feature {
    Feature::default()
        .kind(Kind::<Secret>::new().readable_by(Readers::Role(Role::Developer)))
        .examples(include_str!("examples.yaml"))
}
