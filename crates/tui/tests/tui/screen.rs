//! A test harness that plays the session's role, and renders the UI into a terminal emulator.

use std::{iter, thread, time::Instant};

use tempfile::TempDir;
use tenon_client::{EventPublisher, RequestReceiver, Responder, Retention, SessionClient, create_connection};
use tenon_config::Paths;
use tenon_protocol::{Event, Request, RequestResult};
use tenon_tui::{Decoder, Palette, Size, TerminalInput, Ui, UiOptions};

pub const ENTER: &str = "\x1b[13u";
pub const ESCAPE: &str = "\x1b[27u";

/// A [`Ui`], the session's end of its connection, and a terminal emulator that receives its output.
pub struct Screen {
    pub ui: Ui,
    pub client: SessionClient,
    publisher: EventPublisher,
    requests: RequestReceiver,
    terminal: vt100::Parser,
}

impl Screen {
    pub fn new(full_screen: bool, rows: usize, columns: usize) -> Self {
        Self::with_initial_prompt(full_screen, Size { rows, columns }, None)
    }

    pub fn with_initial_prompt(full_screen: bool, size: Size, initial_prompt: Option<&str>) -> Self {
        let home = TempDir::new().unwrap();
        let paths = Paths::from_home(home.path(), home.path());
        let options = UiOptions::load(paths, full_screen, initial_prompt.map(Into::into));
        let (client, publisher, requests) = create_connection(Retention::UntilSuperseded);
        let mut ui =
            Ui::new(client.clone(), options, Palette { use_color: true, ..Palette::default() }, size);
        ui.handle_input(&TerminalInput::Background([0; 3]));
        let [rows, columns] = [size.rows, size.columns].map(|length| (length as u16).try_into().unwrap());
        Self { ui, client, publisher, requests, terminal: vt100::Parser::new(rows, columns, 0) }
    }

    pub fn publish_event(&mut self, event: Event) -> &mut Self {
        self.publisher.publish_event(event);
        self.deliver_messages()
    }

    pub fn send_response(&mut self, responder: Responder, result: RequestResult) -> &mut Self {
        responder.send_response(result);
        self.deliver_messages()
    }

    fn deliver_messages(&mut self) -> &mut Self {
        while let Some((_, message)) = self.client.try_recv() {
            self.ui.apply_message(&message);
        }
        self
    }

    /// Returns the requests that the session has received since the last call.
    pub fn take_requests(&mut self) -> Vec<Request> {
        iter::from_fn(|| self.requests.try_recv().ok()).map(|incoming| incoming.request).collect()
    }

    /// Skips the received requests up to the one that submits `text`, and returns its responder.
    #[track_caller]
    pub fn take_submission(&mut self, text: &str) -> Responder {
        let mut received = iter::from_fn(|| self.requests.try_recv().ok());
        let submission = received.find(|incoming| incoming.request == Request::from_text(text));
        submission.expect("the text was submitted").responder
    }

    /// Types `text` and Enter, and returns the responder of the resulting request.
    #[track_caller]
    pub fn submit_text(&mut self, text: &str) -> Responder {
        self.send_keys(text).send_keys(ENTER).take_submission(text)
    }

    pub fn send_keys(&mut self, keys: &str) -> &mut Self {
        let mut decoder = Decoder::default();
        decoder.push_bytes(keys.as_bytes());
        decoder.take_inputs().iter().for_each(|decoded| self.ui.handle_input(&decoded.input));
        self
    }

    /// Draws the open question, and sleeps through its input delay.
    pub fn wait_until_dialog_accepts_input(&mut self) -> &mut Self {
        self.draw_rows();
        if let Some(time) = self.ui.next_redraw_time() {
            thread::sleep(time.saturating_duration_since(Instant::now()));
            self.draw_rows();
        }
        self
    }

    pub fn draw_rows(&mut self) -> Vec<String> {
        self.terminal.process(self.ui.draw_frame().as_bytes());
        let screen = self.terminal.screen();
        screen.rows(0, screen.size().1.get()).map(|row| row.trim_end().into()).collect()
    }

    pub fn draw_text(&mut self) -> String {
        self.draw_rows().join("\n")
    }
}
