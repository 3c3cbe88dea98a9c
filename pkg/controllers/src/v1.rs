//! The controllers of OLM v1, the `olm.operatorframework.io` API.
//!
//! | Controller | What it does |
//! |---|---|
//! | [`clustercatalog`] | Reports how a ClusterCatalog loaded, and where its content is served. |
//! | `clusterextension` | Chooses a ClusterExtension's bundle, records it, and rolls it out phase by phase. |

pub mod clustercatalog;
pub(crate) mod clusterextension;
