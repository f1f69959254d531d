//! New ids, from one place, so that a simulation can replay a run.

use uuid::Uuid;

/// A random UUID. Unit tests draw it from the thread's generator, which they can seed.
pub fn new_uuid() -> Uuid {
    if cfg!(test) {
        uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid()
    } else {
        Uuid::new_v4()
    }
}
