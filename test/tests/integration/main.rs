//! Tests against a real API server. They are one binary, so that they share control planes and link once.
//!
//! Each module tests one topic. What several of them need is in [`support`].

#![allow(clippy::unwrap_used, reason = "the helpers of tests fail as the tests do")]

mod budgets;
mod catalogs;
mod client;
mod corpus;
mod cross;
mod demo;
mod extensions;
mod faults;
mod flags;
mod groups;
mod manager;
mod migration;
mod packages;
mod plans;
mod private_catalogs;
mod pushes;
mod release;
mod rollbacks;
mod safety;
mod subscriptions;
mod support;
mod tenants;
mod upgrades;
mod waiting_plans;
mod webhooks;
mod whole;
