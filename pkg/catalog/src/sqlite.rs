//! SQLite index databases: every schema version is read, and the last is written.
//!
//! The tables do not tell `replaces` from `skips`. Each edge is a row of `channel_entry`, whose column `replaces` holds
//! the ID of another row. So a bundle has one row for its place in the chain, and one more for each of its skips.

mod database;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use read::load;
pub use write::save;
