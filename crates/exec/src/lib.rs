//! Child processes that never outlive Tenon: process groups, timeouts, environments and bounded output.
//!
//! Every child leads its own session, so it has no controlling terminal and can be terminated
//! together with its descendants.

mod capture;
mod child;
mod environment;
pub mod reaper;
mod run;

pub use capture::{Capture, DiscardedRange};
pub use child::Child;
pub use environment::Environment;
pub use run::{Run, RunOutcome, Stream};
