//! The UI state. It consumes session messages and input, and produces requests, frames and effects.

mod frame;
mod keys;
mod messages;
mod requests;
mod status;

use std::{
    collections::BTreeMap,
    mem,
    time::{Duration, Instant},
};

use tenon_client::SessionClient;
use tenon_config::Paths;
use tenon_protocol::{Diagnostic, Request, RequestId, SessionStatus, Todo};

use self::{requests::RequestTracker, status::Activity};
use crate::{
    editor::Editor,
    input::Keymap,
    layers::DialogStack,
    render::{Cell, NoteLevel},
    text::{Palette, escape_for_display},
    transcript::Transcript,
    viewport::{ClassicViewport, FullScreenViewport, Painter, Size},
};

/// How long to wait for the terminal to report its background color.
const BACKGROUND_QUERY_TIMEOUT: Duration = Duration::from_millis(200);

pub struct UiOptions {
    pub paths: Paths,
    pub full_screen: bool,
    /// Submitted at startup, like typed text.
    pub initial_prompt: Option<String>,
    keymap: Keymap,
    keymap_diagnostics: Vec<Diagnostic>,
}

impl UiOptions {
    /// Reads the user's `keybindings.json`. Blocks, so call it before the session starts to run.
    pub fn load(paths: Paths, full_screen: bool, initial_prompt: Option<String>) -> Self {
        let (keymap, keymap_diagnostics) = Keymap::load(&paths.config);
        Self { paths, full_screen, initial_prompt, keymap, keymap_diagnostics }
    }
}

/// A side effect that the UI asks its host to perform.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Open this text in the external editor.
    OpenEditor(String),
    PasteImage,
    Copy(String),
    Notify(String),
    /// Save this value as the `fullScreen` setting.
    SaveView(bool),
    /// Append this prompt to the history file.
    SaveHistoryEntry(String),
    Suspend,
}

pub struct Ui {
    requests: RequestTracker,
    keymap: Keymap,
    transcript: Transcript,
    pub(crate) editor: Editor,
    dialogs: DialogStack,
    full_viewport: FullScreenViewport,
    classic_viewport: ClassicViewport,
    painter: Painter,
    size: Size,
    full_screen: bool,
    /// Whether the transcript is shown without truncation.
    expanded: bool,
    /// Whether the last frame was drawn on the alternate screen.
    was_alternate: bool,
    /// Deadline for the terminal's background color reply. Until then the classic view prints nothing to
    /// the scrollback, where colors could not be corrected.
    background_deadline: Option<Instant>,
    display_cwd: String,
    session_id: String,
    has_prompts: bool,
    status: SessionStatus,
    /// Whether the last key changed the mode.
    show_mode_hint: bool,
    activity: Activity,
    todos: Vec<Todo>,
    show_todos: bool,
    /// Steering messages queued for the model's next step.
    queued_messages: Vec<String>,
    /// The failed or undone prompts at the start of the editor, by the request that returned them.
    restored_prompts: BTreeMap<RequestId, String>,
    /// A message shown in the footer until the next key press.
    notice: Option<String>,
    /// Whether the last key was `cancel` with nothing to cancel. A second one exits.
    exit_pending: bool,
    effects: Vec<Effect>,
}

impl Ui {
    /// Sends requests through `client`. The caller reads the session's messages from a clone of it.
    pub fn new(client: SessionClient, options: UiOptions, palette: Palette, size: Size) -> Self {
        let UiOptions { paths, full_screen, initial_prompt, keymap, keymap_diagnostics } = options;
        let display_cwd = match paths.cwd.strip_prefix(&paths.home) {
            Ok(relative) => format!("~/{}", relative.display()),
            Err(_) => paths.cwd.display().to_string(),
        };
        let mut transcript = Transcript::default();
        transcript.push(Cell::Welcome { directory: display_cwd.clone() });
        keymap_diagnostics
            .iter()
            .for_each(|diagnostic| transcript.push_note(NoteLevel::Warning, diagnostic.to_string()));
        let mut ui = Self {
            requests: RequestTracker::new(client),
            keymap,
            transcript,
            editor: Editor::default(),
            dialogs: DialogStack::default(),
            full_viewport: FullScreenViewport::default(),
            classic_viewport: ClassicViewport::default(),
            painter: Painter::new(palette),
            size,
            full_screen,
            expanded: false,
            was_alternate: false,
            background_deadline: Some(Instant::now() + BACKGROUND_QUERY_TIMEOUT),
            display_cwd,
            session_id: String::new(),
            has_prompts: false,
            status: SessionStatus::default(),
            show_mode_hint: false,
            activity: Activity::default(),
            todos: Vec::new(),
            show_todos: false,
            queued_messages: Vec::new(),
            restored_prompts: BTreeMap::new(),
            notice: None,
            exit_pending: false,
            effects: Vec::new(),
        };
        if let Some(text) = initial_prompt {
            ui.send_request(Request::from_text(text));
        }
        ui
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        self.effects
            .extend(self.editor.history.take_unsaved_entries().into_iter().map(Effect::SaveHistoryEntry));
        mem::take(&mut self.effects)
    }

    fn send_request(&mut self, request: Request) {
        if matches!(request, Request::Submit { .. }) {
            self.dialogs.record_typing(false);
            self.full_viewport.scroll_to_end();
            self.expanded &= self.full_screen;
        }
        self.requests.send(request);
        self.activity.set_busy(self.requests.is_busy());
    }

    pub fn show_notice(&mut self, notice: impl Into<String>) {
        self.notice = Some(notice.into());
    }

    /// Returns when the screen must be redrawn without new input, or `None` while idle.
    pub fn next_redraw_time(&self) -> Option<Instant> {
        let redraw_time = if self.dialogs.has_open_question() {
            self.dialogs.input_enable_time()
        } else {
            self.activity.next_redraw_time()
        };
        redraw_time.into_iter().chain(self.background_deadline).min()
    }

    /// Prepares the final frame. Returns the text to print after it.
    pub(crate) fn close(&mut self) -> String {
        (self.background_deadline, self.expanded) = (None, false);
        let resume_hint =
            || format!("\nTo resume this session: tenon --resume {}\n", escape_for_display(&self.session_id));
        self.has_prompts.then(resume_hint).unwrap_or_default()
    }
}
