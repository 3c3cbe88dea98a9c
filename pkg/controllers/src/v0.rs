//! The controllers of OLM v0, the `operators.coreos.com` API.
//!
//! An install passes through the first four in order. The others keep what follows from an installed operator.
//!
//! | Controller | What it does |
//! |---|---|
//! | [`catalog`] | Reports how a CatalogSource loaded, and gives it a pod or a gRPC port where it needs one. |
//! | [`subscription`] | Resolves the Subscriptions of a namespace into InstallPlans. |
//! | [`installplan`] | Carries out the steps of an InstallPlan, one of which creates a CSV. |
//! | [`csv`] | Runs the operator that a ClusterServiceVersion describes, and retires it. |
//! | [`operatorgroup`] | Works out an OperatorGroup's target namespaces, and keeps its roles. |
//! | [`copiedcsv`] | Copies each CSV into its target namespaces. |
//! | [`revision`] | Records a Subscription's bundles in the cluster, and repairs drift from that record. |
//! | [`operator`] | Lists the components of each installed package on its Operator. |
//! | [`operatorcondition`] | Gives each CSV an OperatorCondition that its operator may write. |

pub mod catalog;
pub mod copiedcsv;
pub mod csv;
pub mod installplan;
pub mod operator;
pub mod operatorcondition;
pub mod operatorgroup;
pub mod revision;
pub mod subscription;
