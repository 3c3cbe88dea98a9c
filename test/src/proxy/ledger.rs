//! What the proxy has seen, and its seeded choices of which requests meet a fault.

use std::collections::HashSet;
use std::time::Duration;

use axum::http::StatusCode;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::Fault;

#[derive(Clone, Copy, PartialEq)]
pub enum RequestClass {
    Read,
    Write,
    /// A request that keeps the daemon running and changes no operator, such as a Lease's renewal.
    Housekeeping,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RequestFate {
    Pass,
    /// The API server never sees the request.
    Refuse(StatusCode),
    /// The request hangs and times out, and the API server never sees it.
    Hang,
    /// The API server carries the request out, and the daemon is told that it timed out.
    LoseReply,
}

pub enum EventFate {
    Pass,
    Delay(Duration),
    /// The event is dropped, and its watch ends with an expired resource version.
    Expire,
}

#[derive(Default)]
pub struct Ledger {
    pub fault: Fault,
    /// The running daemon, if it is supervised and has not been killed.
    pub victim: Option<Pid>,
    /// Every write that was passed on, as `METHOD PATH`.
    pub writes: Vec<String>,
    /// Every request but the watches, in the same form.
    pub requests: Vec<String>,
    /// How many faults were injected since the last switch.
    pub injected: usize,
    /// Each stored version of an object. A write that stores nothing new is not worth a crash.
    stored_versions: HashSet<String>,
    random_state: u64,
}

impl Ledger {
    /// Returns how many faults were injected since the last switch.
    pub fn switch_to(&mut self, fault: Fault, seed: u64) -> usize {
        self.fault = fault;
        self.random_state = seed;

        std::mem::take(&mut self.injected)
    }

    pub fn request_fate(&mut self, class: RequestClass) -> RequestFate {
        if self.fault != Fault::Errors || class == RequestClass::Housekeeping {
            return RequestFate::Pass;
        }

        let is_write = class == RequestClass::Write;
        let roll = self.random_below(25);

        // The first write always fails, so that a short run cannot get through by luck.
        if is_write && self.injected == 0 {
            return RequestFate::Refuse(StatusCode::INTERNAL_SERVER_ERROR);
        }

        match roll {
            0 if is_write => RequestFate::Refuse(StatusCode::CONFLICT),
            1 => RequestFate::Refuse(StatusCode::TOO_MANY_REQUESTS),
            2 => RequestFate::Refuse(StatusCode::INTERNAL_SERVER_ERROR),
            3 => RequestFate::Hang,
            4 => RequestFate::LoseReply,
            _ => RequestFate::Pass,
        }
    }

    pub fn event_fate(&mut self) -> EventFate {
        if !matches!(self.fault, Fault::Watches | Fault::LostReplies) {
            return EventFate::Pass;
        }

        // The first event always expires its watch, so that a short run cannot get through by luck.
        if self.fault == Fault::Watches && (self.injected == 0 || self.random_below(8) == 0) {
            self.injected += 1;
            return EventFate::Expire;
        }

        EventFate::Delay(Duration::from_millis(self.random_below(300)))
    }

    /// Records a write that the API server has stored, and kills the daemon if that is due.
    /// Returns whether the daemon is to get the reply.
    pub fn record_stored(&mut self, write: &str, reply: &[u8]) -> bool {
        // The reply to a deletion may be a Status, which has the object's UID and no version.
        let object: Value = serde_json::from_slice(reply).unwrap_or_default();
        let version = format!("{write} {} {}", object["metadata"]["resourceVersion"], object["details"]["uid"]);
        if !self.stored_versions.insert(version) {
            return true;
        }

        let is_lost = match self.fault {
            Fault::Kill(stride) if self.stored_versions.len().is_multiple_of(stride) => self.kill_victim(),
            Fault::LostReplies => true,
            _ => false,
        };
        if is_lost {
            self.injected += 1;
        }

        !is_lost
    }

    /// Returns whether there was a daemon to kill.
    fn kill_victim(&mut self) -> bool {
        self.victim.take().is_some_and(|pid| kill_process(pid, Signal::KILL).is_ok())
    }

    /// The next number of a linear congruential generator, with Knuth's constants.
    fn random_below(&mut self, bound: u64) -> u64 {
        self.random_state =
            self.random_state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);

        (self.random_state >> 33) % bound
    }
}
