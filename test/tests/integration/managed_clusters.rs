//! The daemon on control planes that restrict it, as managed clusters do.
