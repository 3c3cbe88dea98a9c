//! What any Kubernetes controller manager needs. The program that uses it passes in its own names and kinds.
//!
//! A controller is written against [`Controller`], [`Store`], [`Client`] and [`Failure`]:
//!
//! ```text
//! watch ──► Store ──► Queue ──► reconcile ──► Requeue or Failure
//!             ▲                     │
//!             └────── Client ◄──────┘  the answer to each write enters the store
//! ```
//!
//! [`manager`] runs the process around the controllers: [`flags`], [`logging`], the [`lease`], and the port that
//! serves [`health`] and [`metrics`] behind [`auth`].

pub mod auth;
pub mod cache;
pub mod client;
pub mod connect;
pub mod controller;
pub mod duration;
pub mod events;
pub mod failure;
pub mod flags;
pub mod gates;
pub mod health;
pub mod lease;
pub mod logging;
pub mod manager;
pub mod metrics;
pub mod pki;
pub mod queue;
mod random;
mod reload;
pub mod selection;
pub mod serving;
pub mod shutdown;
mod spelling;
pub mod tls;

pub use cache::{Cache, Store, Watch};
pub use client::{ApiError, Client};
pub use controller::{Controller, Requeue};
pub use duration::GoDuration;
pub use events::Recorder;
pub use failure::{Class, Failure, Reason};
pub use queue::{Priority, Queue};
pub use spelling::suggest;
