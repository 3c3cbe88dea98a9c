//! Copies packages, with all that they need, across an air gap.
