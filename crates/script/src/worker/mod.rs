//! The process in which scripts run, one at a time.

mod channel;
mod clock;
mod compile;
mod event_loop;
mod heap;
mod realm;
mod values;
mod web;

use std::{io, process, rc::Rc, sync::Arc, thread};

use tenon_platform::process::{Resource, set_resource_limit};

use self::{channel::Channel, clock::Clock, realm::Realm};
use crate::{
    limits::MIB,
    wire::{FromWorker, ToWorker},
};

/// Well above the JavaScript engine's stack limit, so that the engine detects an overflow first.
const THREAD_STACK_BYTES: usize = 4 * realm::MAX_STACK_BYTES;

/// The worker's entry point. Communicates over stdin and stdout, and exits when they close.
pub fn run_worker() {
    // Extreme nesting aborts the process. Disable core dumps, which would contain the script's data.
    set_resource_limit(Resource::CoreDumpBytes, 0);
    let clock = Arc::new(Clock::with_watchdog(thread::current()));
    let scripts_clock = clock.clone();
    let thread_main = move || {
        let result = std::panic::catch_unwind(|| run_scripts(&scripts_clock));
        if let Ok(Err(error)) = &result {
            eprintln!("{error}");
        }
        process::exit(if matches!(result, Ok(Ok(()))) { 0 } else { 1 })
    };
    thread::Builder::new()
        .stack_size(THREAD_STACK_BYTES)
        .spawn(thread_main)
        .expect("a thread can be started");
    clock.run_watchdog()
}

fn run_scripts(clock: &Arc<Clock>) -> io::Result<()> {
    let channel = Rc::new(Channel::open()?);
    loop {
        // Created before the script arrives and dropped after its outcome is sent, to hide the latency.
        let realm = Realm::new(&channel, clock.clone()).map_err(io::Error::other)?;
        let Ok((ToWorker::Run(limits), source)) = channel.recv() else { return Ok(()) };
        // The JavaScript heap has its own limit. This one bounds the parser and the Rust copies of values.
        set_resource_limit(Resource::HeapBytes, limits.memory.saturating_mul(4).saturating_add(256 * MIB));
        clock.start(limits.time);
        let result = realm.run(&String::from_utf8_lossy_owned(source), &limits);
        clock.stop();
        if realm.has_high_peak_usage() {
            channel.send(&FromWorker::HighMemoryUsage, b"")?;
        }
        match result {
            Ok(None) => channel.send(&FromWorker::Ended, b""),
            Ok(Some(value)) => channel.send(&FromWorker::Returned, value.as_bytes()),
            Err(error) => channel.send(&FromWorker::Failed, error.to_string().as_bytes()),
        }?;
    }
}
