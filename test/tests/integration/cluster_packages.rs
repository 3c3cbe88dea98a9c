//! The client's view of the packages of both APIs, also with rights in one namespace.
