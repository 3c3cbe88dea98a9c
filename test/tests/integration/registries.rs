//! Pulling from registries that behave as real ones do.
