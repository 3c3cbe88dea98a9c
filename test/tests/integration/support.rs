//! What the tests of several topics share. The control plane itself is in the crate `olm_test`.

pub mod bundles;
pub mod clusters;
pub mod extensions;
pub mod hooks;
pub mod objects;
pub mod subscriptions;
pub mod waits;
