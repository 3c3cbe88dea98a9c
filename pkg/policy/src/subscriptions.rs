//! What a Subscription's status says, and whether the Subscription may move.
//!
//! Each decision is made from a [`Namespace`](crate::plans::Namespace). The controller asks in this order:
//!
//! | Module | Decides |
//! |---|---|
//! | [`progress`] | which plan and CSV the Subscription has got to |
//! | [`trial`] | whether an upgrade under `onFailure: Rollback` has proved itself |
//! | [`rollback`] | whether to go back from a rejected version, and whether that can be done |
//! | [`hold`] | why the Subscription is left out of the next resolution |
//! | [`next_plan`] | which versions it gives up on, and whether a choice moves it |
//! | [`conditions`] | what to say of its plan, its operator and its pin |
//! | [`readiness`] | whether what it asks for is what runs |
//! | [`history`] | what has become of each plan that began |

pub mod conditions;
pub mod history;
pub mod hold;
pub mod next_plan;
pub mod progress;
pub mod readiness;
pub mod rollback;
pub mod trial;
