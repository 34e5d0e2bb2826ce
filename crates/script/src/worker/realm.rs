//! The JavaScript realm of one script. A realm is never reused.

use std::{
    cell::OnceCell,
    rc::Rc,
    sync::{Arc, OnceLock},
    time::Instant,
};

use rquickjs::{
    CatchResultExt, Context, Ctx, Function, Module, Object, Result, Runtime, String as JsString, WriteOptions,
};

use super::{
    channel::Channel,
    clock::Clock,
    compile::{NO_MODULES_MESSAGE, compile_script, format_source_line},
    event_loop::{Budget, EventLoop},
    heap::MeteredAllocator,
    web,
};
use crate::{
    CallTarget, Limits, ScriptError,
    limits::MIB,
    wire::{self, FromWorker},
};

/// Bytes of stack that a script may use.
pub const MAX_STACK_BYTES: usize = 4 * MIB;

static PRELUDE: EmbeddedModule = EmbeddedModule::new(include_str!("js/prelude.js"));
static INSPECT: EmbeddedModule = EmbeddedModule::new(include_str!("js/inspect.js"));
static WEB: EmbeddedModule = EmbeddedModule::new(include_str!("js/web.js"));

pub struct Realm<'a> {
    context: Context,
    channel: &'a Channel,
    budget: Rc<Budget>,
}

impl<'a> Realm<'a> {
    pub fn new(channel: &'a Rc<Channel>, clock: Arc<Clock>) -> Result<Self> {
        let budget = Rc::new(Budget { clock, heap: Rc::default(), excess_call_stack: OnceCell::new() });
        let runtime = Runtime::new_with_alloc(MeteredAllocator(budget.heap.clone()))?;
        runtime.set_max_stack_size(MAX_STACK_BYTES);
        let handler_budget = budget.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || handler_budget.is_exhausted())));
        runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, handled| {
            let track = get_prelude(&ctx).get::<_, Function>("trackRejection");
            // This fails only if the stack or budget is exhausted, which is reported separately.
            let _ = track.and_then(|track| track.call::<_, ()>((promise, reason, handled))).catch(&ctx);
        })));
        let context = Context::full(&runtime)?;
        context.with(|ctx| install_globals(&ctx, channel, budget.clone()))?;
        Ok(Self { context, channel, budget })
    }

    pub fn has_high_peak_usage(&self) -> bool {
        self.budget.heap.has_high_peak_usage()
    }

    /// Runs `source`, and returns its value as text.
    pub fn run(&self, source: &str, limits: &Limits) -> std::result::Result<Option<String>, ScriptError> {
        let compiled =
            compile_script(source).map_err(|error| ScriptError::Thrown { message: error.to_string() })?;
        self.budget.heap.set_limit(limits.memory);
        self.context.with(|ctx| {
            let event_loop = EventLoop {
                prelude: get_prelude(&ctx),
                ctx,
                channel: self.channel,
                budget: &self.budget,
                limits,
            };
            let failure = match event_loop.run(&compiled.code) {
                Ok(value) => return Ok(value),
                Err(error) => event_loop.describe_error(error),
            };
            let is_missing_module = failure.message.starts_with("ReferenceError: could not load module");
            let message = if is_missing_module { NO_MODULES_MESSAGE } else { &failure.message };
            // The engine has no position for a loop header and reports the preceding code, hence "near".
            let preposition = if self.budget.is_exhausted() { "near" } else { "at" };
            let message = match compiled.find_source_line(&failure.stack) {
                Some(line) => format!("{message}\n  {preposition} {}", format_source_line(source, line)),
                None => message.into(),
            };
            Err(ScriptError::Thrown { message })
        })
    }
}

/// Defines the globals, and stores the prelude's control functions in user data, which scripts cannot access.
fn install_globals<'js>(ctx: &Ctx<'js>, channel: &Rc<Channel>, budget: Rc<Budget>) -> Result<()> {
    let make_sender = |channel: Rc<Channel>| {
        move |message, body: JsString<'js>| Ok(channel.send(&message, body.to_cstring()?.as_bytes())?)
    };
    let (send_log, send_call) = (make_sender(channel.clone()), make_sender(channel.clone()));
    let log = move |text| -> Result<()> { send_log(FromWorker::Log, text) };
    let call = move |id, root: String, path: Vec<String>, arguments: Object<'js>| -> Result<()> {
        for text in arguments.get::<_, Vec<JsString>>("texts")? {
            send_call(FromWorker::DetachedString, text)?;
        }
        let target =
            if root == "tools" { CallTarget::Tool(path) } else { CallTarget::Builtin(path.concat()) };
        send_call(FromWorker::Call(id, target), arguments.get("json")?)
    };
    let too_many_calls = move |stack| drop(budget.excess_call_stack.set(stack));
    let started_at = Instant::now();
    let now = move || started_at.elapsed().as_secs_f64() * 1000.0;
    let load_inspect = |ctx: Ctx<'js>| INSPECT.load(&ctx);
    let load_web = |ctx: Ctx<'js>| -> Result<Object<'js>> {
        WEB.load(&ctx)?.get::<_, Function>("default")?.call((web::create_natives(&ctx)?,))
    };

    let natives = Object::new(ctx.clone())?;
    natives.set("now", Function::new(ctx.clone(), now))?;
    natives.set("log", Function::new(ctx.clone(), log))?;
    natives.set("call", Function::new(ctx.clone(), call))?;
    natives.set("tooManyCalls", Function::new(ctx.clone(), too_many_calls))?;
    natives.set("loadInspect", Function::new(ctx.clone(), load_inspect))?;
    natives.set("loadWeb", Function::new(ctx.clone(), load_web))?;
    natives.set("noModules", NO_MODULES_MESSAGE)?;
    natives.set("longText", wire::MIN_DETACHED_STRING_BYTES)?;
    natives.set("gap", wire::STRING_PLACEHOLDER)?;
    let controls: Object = PRELUDE.load(ctx)?.get::<_, Function>("default")?.call((natives,))?;
    ctx.store_userdata(controls).expect("nothing else holds the user data");
    Ok(())
}

fn get_prelude<'js>(ctx: &Ctx<'js>) -> Object<'js> {
    ctx.userdata::<Object>().expect("stored before any script runs").clone()
}

/// A JavaScript module embedded in the binary, compiled once and shared by all realms.
struct EmbeddedModule {
    source: &'static str,
    bytecode: OnceLock<Vec<u8>>,
}

impl EmbeddedModule {
    const fn new(source: &'static str) -> Self {
        Self { source, bytecode: OnceLock::new() }
    }

    /// Evaluates the module and returns its exports.
    #[expect(unsafe_code, reason = "loading bytecode is several times quicker than compiling")]
    fn load<'js>(&'static self, ctx: &Ctx<'js>) -> Result<Object<'js>> {
        let module = if let Some(bytecode) = self.bytecode.get() {
            // SAFETY: this process wrote the bytecode, and it outlives every realm.
            unsafe { Module::load(ctx.clone(), bytecode) }?
        } else {
            let module = Module::declare(ctx.clone(), "tenon", self.source)?;
            let _ =
                self.bytecode.set(module.write(WriteOptions { strip_source: true, ..Default::default() })?);
            module
        };
        module.eval()?.0.namespace()
    }
}
