//! Object storage. An instance is a bucket, and a binding is an access key.
//!
//! Objects are reached in one way everywhere, but keys are not made in one way. So each dialect is a driver of its
//! own, over the same signed requests.

mod aws;
mod config;
mod garage;
mod objects;
mod signed;

use sutler_api::{BrokerSpec, Faults, S3Dialect};

use self::config::Address;
use super::{
    address::{self, WrongField},
    driver::{Config, Driver, DriverType, Result},
    settings::Plans,
};

pub const TYPE: DriverType = DriverType {
    class: "s3",
    schemes: &["s3+http", "s3+https"],
    validate,
    open,
};

const NOUN: &str = "bucket";
/// Of a bucket.
const LONGEST_NAME: usize = 63;

fn validate(spec: &BrokerSpec, faults: &mut Faults) {
    match Address::of(spec).map(|address| address.dialect) {
        Ok(S3Dialect::Aws) => {
            address::check(spec, None, faults);
            Plans::of(spec, faults, aws::Retention::read);
        }
        Ok(S3Dialect::Garage) => {
            if spec.auth.is_none() {
                faults.required("spec.auth", "name the Secret with Garage's admin token");
            }
            Plans::of(spec, faults, garage::Quotas::read);
        }
        Err(WrongField(field, fault)) => faults.invalid(field, fault),
    }
}

fn open(config: &Config<'_>) -> Result<Box<dyn Driver>> {
    let address = Address::of(config.spec)?;
    Ok(match address.dialect {
        S3Dialect::Aws => Box::new(aws::Aws::new(address, config)?),
        S3Dialect::Garage => Box::new(garage::Garage::new(address, config)?),
    })
}

/// A [`label`](super::names::label) in the characters of a bucket's name.
fn label(namespace: &str, name: &str, longest: usize) -> String {
    let label = super::names::label(namespace, name, longest);
    // A name may not end with a hyphen, and those that begin with `xn--` or end like `--x-s3` are reserved.
    let words: Vec<_> = label.split('_').filter(|it| !it.is_empty()).collect();
    words.join("-")
}
