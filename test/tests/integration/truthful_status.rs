//! What Subscriptions and the client say when something is wrong.
