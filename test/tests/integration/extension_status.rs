//! What a ClusterExtension reports, and how it is approved and rolled back.
