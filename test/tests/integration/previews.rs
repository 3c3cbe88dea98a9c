//! The client's preview of an install, and the install that follows it.
