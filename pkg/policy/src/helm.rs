//! What Helm keeps in a cluster, and how that changes when a release moves from Helm to a ClusterExtension or back.
//!
//! | Module | Knows |
//! |---|---|
//! | [`release`] | The format in which Helm 3 and Helm 4 store one revision of a release. |
//! | [`history`] | Which revisions there are, whether the latest may be adopted, and how they are hidden from Helm. |
//! | [`custody`] | Whose an object and its fields are. |

pub mod custody;
pub mod history;
pub mod release;
