//! Tests against a real API server. They are one binary, so that they share control planes and link once.
//!
//! Each module tests one topic. What several of them need is in [`support`].

#![allow(clippy::unwrap_used, reason = "the helpers of tests fail as the tests do")]

mod budgets;
mod catalogs;
mod chart_commands;
mod chart_hooks;
mod chart_sources;
mod client;
mod cluster_packages;
mod coexistence;
mod corpus;
mod cross;
mod demo;
mod edited_bundles;
mod extension_status;
mod extensions;
mod faults;
mod flags;
mod fleet;
mod groups;
mod helm_releases;
mod history;
mod hold_commands;
mod holds;
mod kubeconfigs;
mod least_privilege;
mod managed_clusters;
mod manager;
mod migration;
mod mirror_command;
mod packages;
mod plans;
mod previews;
mod private_catalogs;
mod pushes;
mod registries;
mod release;
mod requests;
mod rollbacks;
mod safety;
mod signature_policy;
mod signature_tools;
mod signing;
mod subscriptions;
mod support;
mod tenants;
mod transfers;
mod truthful_status;
mod upgrades;
mod waiting_plans;
mod webhooks;
mod whole;
