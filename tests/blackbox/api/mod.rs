//! What the API does alike for every kind.

mod bodies;
mod deletion;
mod generation;
mod lists;
mod verbs;
mod watches;
