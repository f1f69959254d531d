//! Drivers, against real servers. A driver joins the suite with a [`fixture::Fixture`] and one `driver_suite!`.
//!
//! What needs a server is ignored here, and run by the driver's lane under `tests/interop`.

mod admission;
mod command_line;
mod daemon;
mod faults;
mod fixture;
mod promises;
mod proxy;
mod setup;
mod snapshots;
mod tls;

/// A test for each promise, on a server of its own.
macro_rules! driver_suite {
    ($fixture:ty, $lane:literal) => {
        driver_suite!($fixture, $lane, promises: isolation roles rotation_keeps_data_usable unbinding_ends_access
            only_its_own least_privilege text_stays_text observed plan_settings_reach_instances honest_errors
            conforms_to_osb);
        driver_suite!($fixture, $lane, faults: killed_at_each_command server_restarted_at_each_command
            sent_twice_at_once late_bind_keeps_the_password bindings_survive_a_restart delays_no_other);
    };
    ($fixture:ty, $lane:literal, $module:ident: $($name:ident)*) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        #[ignore = $lane]
        async fn $name() {
            let setup = $crate::drivers::setup::Setup::<$fixture>::start().await;
            $crate::drivers::$module::$name(setup).await;
        }
    )*};
}

mod mysql;
mod postgres;
mod rabbitmq;
mod s3;
mod tofu;
mod valkey;
