//! Starts operator projects, and adds APIs and webhooks to them. No file that exists is ever overwritten.
//!
//! Each step returns the files to write and writes nothing itself, so a refusal leaves the project as it was.

mod built_in;
mod plural;
mod project;
mod render;
mod resource;

pub use project::{ApiParts, Project};
pub use resource::{Resource, Scope, Webhooks};
