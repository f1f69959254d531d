//! The OpenTofu driver, with the real program.

mod cloud;
mod destruction;
mod interruptions;
mod scene;
mod values;

// The suite's other promises are a module's to keep, or need an admin's rights or sizes that a module does not
// have. What the driver does about drift, failures and two runs at once is tested in the modules above.
driver_suite!(cloud::Cloud, "run by tests/interop/driver-tofu", promises: roles rotation_keeps_data_usable
    unbinding_ends_access text_stays_text plan_settings_reach_instances conforms_to_osb);
driver_suite!(cloud::Cloud, "run by tests/interop/driver-tofu", faults: killed_at_each_command);
