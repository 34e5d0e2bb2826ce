//! The event loop: waits for any source, applies all pending messages, then draws one frame.

use std::{
    io,
    pin::pin,
    time::{Duration, Instant},
};

use futures::future::{OptionFuture, select_all};
use tenon_client::SessionClient;
use tenon_config::{Paths, edit};
use tenon_platform::{
    blocking::run_blocking,
    signal::{self, Signal, SignalListener},
};
use tenon_protocol::{Diagnostic, Event, Request, SessionMessage};
use tokio::{
    task::{JoinSet, yield_now},
    time::sleep_until,
};

use super::{
    desktop::{self, ClipboardError},
    tty::{self, BACKGROUND_QUERY, Tty},
    write_queue::WriteQueue,
};
use crate::{
    Effect, Palette, Ui, UiOptions,
    editor::{FileIndex, HistoryFile},
    input::DecodedInput,
};

/// The minimum interval between frames caused by session events. The session shares this thread, so such
/// frames are also limited to a quarter of its time. User input is drawn immediately.
const MIN_FRAME_INTERVAL: Duration = Duration::from_millis(16);

/// Why [`run_tui`] returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExitReason {
    /// The session ended.
    SessionExited,
    /// A shutdown signal was received, or the terminal was closed.
    Terminated,
}

/// Runs the UI for the session of `client` until it ends. In every case, including errors, it sends
/// [`Request::Close`] and restores the terminal.
pub async fn run_tui(client: SessionClient, options: UiOptions) -> io::Result<ExitReason> {
    let mut host = Host::new(client.clone(), options).inspect_err(|_| _ = client.send(Request::Close))?;
    let result = host.run().await;
    tracing::debug!(?result, "the terminal UI ended");
    client.send(Request::Close);
    host.finish_writes().await;
    result
}

/// Listeners for SIGTERM, SIGHUP, SIGINT and SIGQUIT.
pub struct ShutdownSignals([SignalListener; 4]);

impl ShutdownSignals {
    pub fn new() -> io::Result<Self> {
        Ok(Self([
            SignalListener::new(Signal::Terminate)?,
            SignalListener::new(Signal::Hangup)?,
            SignalListener::new(Signal::Interrupt)?,
            SignalListener::new(Signal::Quit)?,
        ]))
    }

    pub async fn recv(&mut self) {
        wait_for_any_signal(&mut self.0).await;
    }

    /// Waits for SIGTERM or SIGHUP only. The keyboard raises the other two while a child has the terminal.
    async fn recv_non_keyboard(&mut self) {
        wait_for_any_signal(&mut self.0[..2]).await;
    }
}

async fn wait_for_any_signal(signals: &mut [SignalListener]) {
    select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
}

/// The result of a background task.
enum TaskResult {
    Files(FileIndex, String, Vec<String>),
    Image(Result<Vec<u8>, ClipboardError>),
    ViewSaved(Result<(), Diagnostic>),
    HistorySaved(io::Result<()>),
}

struct Host {
    ui: Ui,
    client: SessionClient,
    paths: Paths,
    tty: Tty,
    shutdown_signals: ShutdownSignals,
    resize_signal: SignalListener,
    suspend_signal: SignalListener,
    /// `None` while a background search owns the index.
    file_index: Option<FileIndex>,
    background_tasks: JoinSet<TaskResult>,
    writes: WriteQueue<TaskResult>,
}

impl Host {
    fn new(client: SessionClient, options: UiOptions) -> io::Result<Self> {
        Ok(Self {
            tty: Tty::open()?,
            shutdown_signals: ShutdownSignals::new()?,
            resize_signal: SignalListener::new(Signal::Resize)?,
            suspend_signal: SignalListener::new(Signal::Suspend)?,
            file_index: Some(FileIndex::new(options.paths.cwd.clone())),
            background_tasks: JoinSet::new(),
            paths: options.paths.clone(),
            writes: WriteQueue::new(),
            ui: Ui::new(client.clone(), options, Palette::from_environment(), tty::query_size()),
            client,
        })
    }

    async fn run(&mut self) -> io::Result<ExitReason> {
        // If the session failed to start, leave the terminal untouched and do not query its background.
        if self.apply_pending_messages() {
            return Ok(ExitReason::SessionExited);
        }
        self.tty.enter_raw_mode(self.ui.uses_alternate_screen())?;
        tty::write_output(BACKGROUND_QUERY)?;
        // After raw mode is entered, an error can only mean that the terminal was closed.
        let exit_reason = self.run_event_loop().await.unwrap_or(ExitReason::Terminated);
        let exit_message = self.ui.close();
        if self.tty.alternate_screen_state().is_some() {
            let _ = self
                .draw_frame()
                .and_then(|()| self.release_terminal())
                .and_then(|()| tty::write_output(&exit_message));
        }
        Ok(exit_reason)
    }

    /// Restores the terminal, and then waits until the history and the view are saved.
    async fn finish_writes(mut self) {
        for effect in self.ui.take_effects() {
            if matches!(effect, Effect::SaveView(_) | Effect::SaveHistoryEntry(_)) {
                let _ = self.perform_effect(effect).await;
            }
        }
        drop(self.tty);
        while self.writes.run_next().await.is_some() {}
    }

    /// Applies all pending messages. Returns `true` if the session has exited.
    fn apply_pending_messages(&mut self) -> bool {
        while let Some((_, message)) = self.client.try_recv() {
            if is_exit_event(&message) {
                return true;
            }
            self.ui.apply_message(&message);
        }
        false
    }

    async fn run_event_loop(&mut self) -> io::Result<ExitReason> {
        let mut next_frame = Instant::now();
        while !self.apply_pending_messages() {
            for effect in self.ui.take_effects() {
                if let Some(exit_reason) = self.perform_effect(effect).await? {
                    return Ok(exit_reason);
                }
            }
            self.search_files();
            let is_frame_due = Instant::now() >= next_frame;
            if is_frame_due {
                let start = Instant::now();
                self.draw_frame()?;
                next_frame = Instant::now() + MIN_FRAME_INTERVAL.max(start.elapsed() * 3);
            }
            yield_now().await;
            let redraw_time = if is_frame_due { self.ui.next_redraw_time() } else { Some(next_frame) };
            let redraw_timer = OptionFuture::from(redraw_time.map(|time| sleep_until(time.into())));
            tokio::select! {
                message = self.client.recv() => match message {
                    Some((_, message)) if !is_exit_event(&message) => self.ui.apply_message(&message),
                    _ => break,
                },
                inputs = self.tty.read() => {
                    self.handle_inputs(inputs?).await;
                    next_frame = Instant::now();
                }
                Some(Ok(task_result)) = self.background_tasks.join_next() => self.apply_task_result(task_result),
                Some(task_result) = self.writes.run_next() => self.apply_task_result(task_result),
                Some(()) = redraw_timer => {}
                _ = self.resize_signal.recv() => {
                    self.ui.set_size(tty::query_size());
                    next_frame = Instant::now();
                }
                _ = self.suspend_signal.recv() => self.suspend_process()?,
                () = self.shutdown_signals.recv() => return Ok(ExitReason::Terminated),
            }
        }
        Ok(ExitReason::SessionExited)
    }

    async fn handle_inputs(&mut self, inputs: Vec<DecodedInput>) {
        for DecodedInput { input, .. } in inputs {
            if self.ui.needs_history(&input) {
                let file = HistoryFile::new(&self.paths);
                self.ui.editor.history.merge_saved_entries(run_blocking(move || file.read_entries()).await);
            }
            self.ui.handle_input(&input);
        }
        // Let the session run first, so that an immediate response shows no "Working" frame.
        yield_now().await;
    }

    fn draw_frame(&mut self) -> io::Result<()> {
        if self.tty.alternate_screen_state() != Some(self.ui.uses_alternate_screen()) {
            self.release_terminal()?;
            self.tty.enter_raw_mode(self.ui.uses_alternate_screen())?;
            self.ui.set_size(tty::query_size());
        }
        tty::write_output(&self.ui.draw_frame())
    }

    /// Erases the frame and restores the terminal's modes. The next frame enters raw mode again.
    fn release_terminal(&mut self) -> io::Result<()> {
        let erase_sequence = self.ui.release_screen();
        if self.tty.alternate_screen_state().is_some() {
            tty::write_output(&erase_sequence)?;
        }
        tty::restore_modes();
        Ok(())
    }

    /// Restores the terminal and stops the process. Returns after the shell sends SIGCONT.
    fn suspend_process(&mut self) -> io::Result<()> {
        self.release_terminal()?;
        signal::stop_current_process()
    }

    async fn perform_effect(&mut self, effect: Effect) -> io::Result<Option<ExitReason>> {
        match effect {
            Effect::Notify(text) => tty::write_output(&tenon_console::format_notification(&text))?,
            Effect::Copy(text) => {
                tty::write_output(&desktop::copy_sequence(&text))?;
                tokio::spawn(desktop::copy_to_clipboard(text));
            }
            Effect::SaveView(full_screen) => {
                let paths = self.paths.clone();
                self.writes.push(move || {
                    let value = full_screen.into();
                    TaskResult::ViewSaved(edit::set_value(
                        &paths,
                        &paths.user_settings(),
                        &["fullScreen"],
                        &value,
                    ))
                });
            }
            Effect::SaveHistoryEntry(text) => {
                let file = HistoryFile::new(&self.paths);
                self.writes.push(move || TaskResult::HistorySaved(file.append_entry(text)));
            }
            Effect::PasteImage => {
                _ = self
                    .background_tasks
                    .spawn(async { TaskResult::Image(desktop::read_clipboard_image().await) })
            }
            Effect::OpenEditor(text) => return self.edit_prompt_externally(text).await,
            Effect::Suspend if !signal::has_job_control()? => {
                self.ui.show_notice("Cannot suspend: there is no parent shell with job control");
            }
            Effect::Suspend => {
                self.release_terminal()?;
                // Signal the whole process group, in case another program started Tenon. Tenon receives
                // the signal too.
                signal::suspend_process_group()?;
                self.suspend_signal.recv().await;
                self.suspend_process()?;
            }
        }
        Ok(None)
    }

    async fn edit_prompt_externally(&mut self, text: String) -> io::Result<Option<ExitReason>> {
        self.release_terminal()?;
        let mut editor_future = pin!(desktop::run_external_editor(text));
        let edited = loop {
            tokio::select! {
                edited = &mut editor_future => break edited,
                _ = self.suspend_signal.recv() => self.suspend_process()?,
                () = self.shutdown_signals.recv_non_keyboard() => return Ok(Some(ExitReason::Terminated)),
            }
        };
        self.shutdown_signals = ShutdownSignals::new()?;
        match edited {
            Ok(text) => self.ui.editor.set_text(&text),
            Err(error) => self.ui.show_notice(format!("The prompt is unchanged: {error}")),
        }
        Ok(None)
    }

    fn search_files(&mut self) {
        if let Some(query) = self.ui.editor.file_query().map(String::from)
            && let Some(mut file_index) = self.file_index.take()
        {
            self.background_tasks.spawn_blocking(move || {
                let paths = file_index.find_matches(&query);
                TaskResult::Files(file_index, query, paths)
            });
        }
    }

    fn apply_task_result(&mut self, task_result: TaskResult) {
        match task_result {
            TaskResult::Files(file_index, query, paths) => {
                self.file_index = Some(file_index);
                self.ui.editor.set_file_suggestions(&query, &paths);
            }
            TaskResult::Image(Ok(png)) => self.ui.editor.attach_image(&png),
            TaskResult::Image(Err(error)) => self.ui.show_notice(error.to_string()),
            TaskResult::ViewSaved(Err(diagnostic)) => {
                self.ui.show_notice(format!("The view was not saved: {diagnostic}"))
            }
            // The entry stays in the history of this process.
            TaskResult::HistorySaved(Err(error)) => {
                tracing::warn!(%error, "cannot append to the prompt history")
            }
            TaskResult::ViewSaved(Ok(())) | TaskResult::HistorySaved(Ok(())) => {}
        }
    }
}

fn is_exit_event(message: &SessionMessage) -> bool {
    matches!(message, SessionMessage::Event { event: Event::Exited })
}
