//! A script's event loop: runs promise jobs, then waits for the next timer or tool call result.

use std::{cell::OnceCell, io, rc::Rc, sync::Arc, thread, time::Duration};

use rquickjs::{
    Ctx, Error, FromJs, Function, Object, Promise, Result, String as JsString, Value, context::EvalOptions,
    function::IntoArgs,
};

use super::{channel::Channel, clock::Clock, compile::SCRIPT_FILE_NAME, heap::HeapUsage, values};
use crate::{
    LimitError, Limits,
    wire::{self, ToWorker},
};

const DEADLOCK_MESSAGE: &str =
    "The script awaits a promise that nothing can settle: no call or timer is pending.";

pub struct EventLoop<'a, 'js> {
    pub ctx: Ctx<'js>,
    /// The control functions that `js/prelude.js` returns.
    pub prelude: Object<'js>,
    pub channel: &'a Channel,
    pub budget: &'a Budget,
    pub limits: &'a Limits,
}

/// The time, memory and call limits, which end a script even if it catches every exception.
pub struct Budget {
    pub clock: Arc<Clock>,
    pub heap: Rc<HeapUsage>,
    /// The stack trace of the call that exceeded the call limit.
    pub excess_call_stack: OnceCell<String>,
}

impl Budget {
    pub fn is_exhausted(&self) -> bool {
        self.heap.has_exceeded_limit()
            || self.excess_call_stack.get().is_some()
            || self.clock.remaining().is_zero()
    }
}

pub struct ScriptFailure {
    pub message: String,
    pub stack: String,
}

impl<'js> EventLoop<'_, 'js> {
    /// Runs the function that `code` evaluates to, and its calls and timers. Returns its value as text.
    pub fn run(&self, code: &str) -> Result<Option<String>> {
        let mut options = EvalOptions::default();
        options.strict = false;
        options.filename = Some(SCRIPT_FILE_NAME.into());
        let script: Function = self.ctx.eval_with_options(code, options)?;
        let main: Promise =
            self.call_prelude("start", (script, self.limits.calls, self.limits.concurrency))?;
        let uses_race = code.contains("Promise.race(");
        loop {
            let mut value = self.run_jobs(&main)?;
            if self.call_prelude("fireDueTimer", ())? {
                value = self.run_jobs(&main)?;
            }
            let timer: Option<f64> = self.call_prelude("nextTimer", ())?;
            let timer = timer.map(|milliseconds| Duration::from_secs_f64(milliseconds / 1000.0));
            if self.call_prelude("hasCalls", ())? {
                self.wait_for_call_result(timer)?;
                continue;
            }
            // A timer still pending after a return value or a `Promise.race` is treated as an unused timeout.
            let can_drop_timers = |value: &Value| !value.is_undefined() || uses_race;
            match timer.filter(|_| !value.as_ref().is_some_and(can_drop_timers)) {
                None => return self.finish(value),
                Some(delay) if delay >= self.budget.clock.remaining() => {
                    return Err(abort_error(LimitError::Time { limit: self.limits.time }.to_string()));
                }
                Some(delay) => thread::sleep(delay),
            }
        }
    }

    /// Runs the pending promise jobs. Returns the value of `main` if it has resolved.
    fn run_jobs(&self, main: &Promise<'js>) -> Result<Option<Value<'js>>> {
        if !self.budget.is_exhausted()
            && let Err(error) = self.ctx.drain_jobs()
        {
            return Err(self.ctx.throw(error.into_value(&self.ctx)?));
        }
        let value = main.result().transpose()?;
        // An interrupted async function leaves its exception pending, for `describe_error` to read.
        if self.budget.is_exhausted() { Err(Error::Exception) } else { Ok(value) }
    }

    fn wait_for_call_result(&self, timer: Option<Duration>) -> Result<()> {
        let clock = &self.budget.clock;
        if timer.is_some_and(|delay| !clock.run_paused(|| self.channel.wait_readable(delay))) {
            return Ok(());
        }
        let mut detached_strings = Vec::new();
        loop {
            match clock.run_paused(|| self.channel.recv())? {
                (ToWorker::DetachedString, text) => {
                    detached_strings.push(String::from_utf8_lossy_owned(text))
                }
                (ToWorker::Resolve(id), json) => {
                    return match wire::reattach_strings(detached_strings, json) {
                        Ok(value) => self.call_prelude("resolve", (id, values::to_js(&self.prelude, value)?)),
                        Err(error) => {
                            self.call_prelude("reject", (id, format!("The result cannot be read: {error}")))
                        }
                    };
                }
                (ToWorker::Reject(id), message) => {
                    return self.call_prelude("reject", (id, String::from_utf8_lossy_owned(message)));
                }
                (ToWorker::Run(_), _) => {
                    return Err(abort_error("A second script arrived during this one.".into()));
                }
            }
        }
    }

    /// `value` is `None` if the script's promise is still pending.
    fn finish(&self, value: Option<Value<'js>>) -> Result<Option<String>> {
        self.call_prelude::<_, ()>("throwIfUnhandled", ())?;
        let value = value.ok_or_else(|| abort_error(DEADLOCK_MESSAGE.into()))?;
        self.call_prelude::<_, Option<JsString>>("finish", (value,))?
            .map(|text| text.to_string_lossy())
            .transpose()
    }

    /// Converts an error from `run` to a message and a stack trace.
    pub fn describe_error(&self, error: Error) -> ScriptFailure {
        let thrown = (error.is_exception() && self.ctx.has_exception()).then(|| self.ctx.catch());
        let stack =
            self.budget.excess_call_stack.get().cloned().or_else(|| thrown.as_ref()?.as_exception()?.stack());
        // Formatting the thrown value runs script code, which may itself exhaust the budget.
        let description = match (thrown.filter(|_| !self.budget.is_exhausted()), error) {
            (Some(thrown), _) => self
                .call_prelude("describe", (thrown,))
                .unwrap_or_else(|_| "The script threw a value that cannot be printed.".into()),
            (None, Error::Io(reason)) => reason.to_string(),
            (None, other) => other.to_string(),
        };
        let message = if self.budget.heap.has_exceeded_limit() {
            LimitError::Memory { max_bytes: self.limits.memory }.to_string()
        } else if self.budget.excess_call_stack.get().is_some() {
            LimitError::Calls { max_calls: self.limits.calls }.to_string()
        } else if self.budget.clock.remaining().is_zero() {
            LimitError::Time { limit: self.limits.time }.to_string()
        } else {
            description
        };
        ScriptFailure { message, stack: stack.unwrap_or_default() }
    }

    fn call_prelude<A: IntoArgs<'js>, R: FromJs<'js>>(&self, function_name: &str, arguments: A) -> Result<R> {
        self.prelude.get::<_, Function>(function_name)?.call(arguments)
    }
}

/// Returns an error that ends the script with `reason` instead of a JavaScript exception.
fn abort_error(reason: String) -> Error {
    io::Error::other(reason).into()
}
