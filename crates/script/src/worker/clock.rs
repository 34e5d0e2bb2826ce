//! Enforces a script's time limit.
//!
//! The JavaScript engine polls an interrupt handler that checks the limit. The parser and some native
//! functions never poll it, so a watchdog thread exits the process if they exceed the limit.

use std::{
    process,
    sync::{Mutex, MutexGuard},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use crate::wire::TIMEOUT_EXIT_CODE;

/// Extra time for an interrupted script to report its current line before the watchdog exits the process.
const GRACE_PERIOD: Duration = Duration::from_millis(500);

pub struct Clock {
    state: Mutex<State>,
    watchdog: Thread,
}

#[derive(Clone, Copy)]
enum State {
    Stopped,
    Running { started_at: Instant, budget: Duration },
    Paused { remaining: Duration },
}

impl Clock {
    /// `watchdog` is the thread that will call [`Self::run_watchdog`].
    pub fn with_watchdog(watchdog: Thread) -> Self {
        Self { state: Mutex::new(State::Stopped), watchdog }
    }

    pub fn start(&self, budget: Duration) {
        self.set_running(budget);
        self.watchdog.unpark();
    }

    pub fn stop(&self) {
        *self.lock_state() = State::Stopped;
    }

    /// Runs `wait` without counting its duration against the time limit.
    pub fn run_paused<T>(&self, wait: impl FnOnce() -> T) -> T {
        let remaining = self.remaining();
        *self.lock_state() = State::Paused { remaining };
        let result = wait();
        self.set_running(remaining);
        result
    }

    pub fn remaining(&self) -> Duration {
        self.remaining_plus(Duration::ZERO)
    }

    pub fn run_watchdog(&self) -> ! {
        loop {
            // A pause only postpones the deadline, so it does not need to unpark the watchdog.
            match self.remaining_plus(GRACE_PERIOD) {
                Duration::ZERO => process::exit(TIMEOUT_EXIT_CODE),
                remaining => thread::park_timeout(remaining),
            }
        }
    }

    fn remaining_plus(&self, extra: Duration) -> Duration {
        match *self.lock_state() {
            State::Stopped => Duration::MAX,
            State::Running { started_at, budget } => {
                budget.saturating_add(extra).saturating_sub(started_at.elapsed())
            }
            State::Paused { remaining } => remaining.saturating_add(extra),
        }
    }

    fn set_running(&self, budget: Duration) {
        *self.lock_state() = State::Running { started_at: Instant::now(), budget };
    }

    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("not poisoned")
    }
}
