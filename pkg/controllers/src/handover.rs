//! What happens when an operator, or the whole cluster, changes hands.
//!
//! | Module | What it does |
//! |---|---|
//! | [`upstream`] | Notices that upstream OLM is running, so that the controllers pause until it has stopped. |
//! | [`takeover`] | A controller that retires what only upstream OLM needed. |
//! | [`adoption`] | Lets a ClusterExtension take over an operator that OLM v0 installed. |

pub mod adoption;
pub mod takeover;
pub mod upstream;
