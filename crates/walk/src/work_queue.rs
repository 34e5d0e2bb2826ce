//! Runs tasks that create further tasks, on several threads.

use std::{
    collections::VecDeque,
    sync::{Condvar, Mutex, MutexGuard},
    thread,
};

pub struct WorkQueue<T> {
    state: Mutex<QueueState<T>>,
    state_changed: Condvar,
}

struct QueueState<T> {
    tasks: VecDeque<T>,
    /// The number of tasks that are queued or running.
    unfinished_count: usize,
    is_stopped: bool,
}

impl<T> WorkQueue<T> {
    pub fn new() -> Self {
        let state = QueueState { tasks: VecDeque::new(), unfinished_count: 0, is_stopped: false };
        Self { state: state.into(), state_changed: Condvar::new() }
    }

    fn lock_state(&self) -> MutexGuard<'_, QueueState<T>> {
        self.state.lock().expect("not poisoned")
    }

    pub fn push_back(&self, task: T) {
        self.insert_task(|tasks| tasks.push_back(task));
    }

    pub fn push_front(&self, task: T) {
        self.insert_task(|tasks| tasks.push_front(task));
    }

    fn insert_task(&self, insert: impl FnOnce(&mut VecDeque<T>)) {
        let mut state = self.lock_state();
        insert(&mut state.tasks);
        state.unfinished_count += 1;
        drop(state);
        self.state_changed.notify_one();
    }

    /// Makes every [`Self::run_tasks`] return after its current task.
    pub fn stop(&self) {
        self.lock_state().is_stopped = true;
        self.state_changed.notify_all();
    }

    /// Passes tasks to `run_task` until all have finished, on any thread, or the queue is stopped.
    pub fn run_tasks(&self, mut run_task: impl FnMut(T)) {
        let is_idle = |state: &mut QueueState<T>| {
            state.tasks.is_empty() && state.unfinished_count > 0 && !state.is_stopped
        };
        loop {
            let mut state = self.state_changed.wait_while(self.lock_state(), is_idle).expect("not poisoned");
            let Some(task) = state.tasks.pop_front().filter(|_| !state.is_stopped) else { return };
            drop(state);
            let _guard = RunningTask(self);
            run_task(task);
        }
    }
}

/// Marks a task as finished when dropped. A panic stops the queue, so that no thread waits forever.
struct RunningTask<'a, T>(&'a WorkQueue<T>);

impl<T> Drop for RunningTask<'_, T> {
    fn drop(&mut self) {
        let mut state = self.0.lock_state();
        state.unfinished_count -= 1;
        let is_finished = state.unfinished_count == 0;
        drop(state);
        if is_finished || thread::panicking() {
            self.0.stop();
        }
    }
}
