//! A test harness that runs Tenon in a pseudo-terminal connected to a terminal emulator.

use std::{
    io::Read,
    process::Command,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
};

use portable_pty::{Child, CommandBuilder, PtyPair, PtySize, native_pty_system};
use tenon_test_support::{InputPipe, TEST_TIMEOUT, wait_until};
use vt100::{Parser, Screen};

// Enter and Escape in the kitty encoding, which is unambiguous regardless of the timing of later keys.
pub const ENTER: &str = "\x1b[13u";
pub const ESCAPE: &str = "\x1b[27u";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const PAGE_UP: &str = "\x1b[5~";
pub const SHIFT_TAB: &str = "\x1b[Z";
pub const FRAME_START: &str = "\x1b[?2026h";
pub const FRAME_END: &str = "\x1b[?2026l";

pub struct Terminal {
    pty: PtyPair,
    input: InputPipe,
    child: Box<dyn Child + Send + Sync>,
    emulator: Arc<(Mutex<Emulator>, Condvar)>,
    initial_termios: String,
}

struct Emulator {
    parser: Parser,
    output: Vec<u8>,
    /// The number of bytes of `output` passed to `parser`. An incomplete synchronized frame is buffered, as
    /// in real terminals.
    parsed_length: usize,
}

impl Emulator {
    fn process_output(&mut self, bytes: &[u8]) {
        self.output.extend(bytes);
        let pending = &self.output[self.parsed_length..];
        let rfind =
            |marker: &str| pending.windows(marker.len()).rposition(|window| window == marker.as_bytes());
        let complete_length =
            rfind(FRAME_START).filter(|&start| Some(start) > rfind(FRAME_END)).unwrap_or(pending.len());
        self.parser.process(&pending[..complete_length]);
        self.parsed_length += complete_length;
    }
}

fn pty_size(rows: u16, cols: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

/// Returns the rows of `screen` without trailing whitespace.
pub fn screen_text(screen: &Screen) -> String {
    screen.rows(0, screen.size().1.get()).map(|row| format!("{}\n", row.trim_end())).collect()
}

impl Terminal {
    /// Runs `command` with its arguments and working directory, without inheriting environment variables.
    pub fn start(command: &Command, rows: u16, columns: u16) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap()));

        let pty = native_pty_system().openpty(pty_size(rows, columns)).unwrap();
        let initial_termios = format!("{:?}", pty.master.get_termios().unwrap());
        let emulator = Emulator {
            parser: Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 10_000),
            output: Vec::new(),
            parsed_length: 0,
        };
        let emulator = Arc::new((Mutex::new(emulator), Condvar::new()));
        let (mut reader, shared) = (pty.master.try_clone_reader().unwrap(), emulator.clone());
        thread::spawn(move || {
            let mut bytes = [0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut bytes) {
                shared.0.lock().unwrap_or_else(PoisonError::into_inner).process_output(&bytes[..length]);
                shared.1.notify_all();
            }
        });
        let (input, child) =
            (InputPipe::new(pty.master.take_writer().unwrap()), pty.slave.spawn_command(builder).unwrap());
        Self { pty, input, child, emulator, initial_termios }
    }

    fn lock_emulator(&self) -> MutexGuard<'_, Emulator> {
        self.emulator.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.input.write(keys);
        self
    }

    pub fn submit_text(&mut self, text: &str) -> &mut Self {
        self.send(text).send(ENTER)
    }

    pub fn paste_text(&mut self, text: &str) -> &mut Self {
        self.send(&format!("\x1b[200~{text}\x1b[201~"))
    }

    /// Submits `text`, and waits until `expected` is on the screen and the session is idle.
    #[track_caller]
    pub fn submit_and_wait(&mut self, text: &str, expected: &str) -> &mut Self {
        self.submit_text(text).wait_for_text(expected).wait_for_no_text("to interrupt");
        self
    }

    /// Waits until the dialog that contains `title` accepts input, then sends `keys`.
    #[track_caller]
    pub fn answer_dialog(&mut self, title: &str, keys: &str) -> &mut Self {
        self.wait_for_screen(title, |screen| {
            screen_text(screen)
                .split_once(title)
                .is_some_and(|(_, after_title)| after_title.contains("▌ enter "))
        });
        self.send(keys)
    }

    pub fn set_size(&self, rows: u16, columns: u16) {
        self.lock_emulator()
            .parser
            .screen_mut()
            .set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        self.pty.master.resize(pty_size(rows, columns)).unwrap();
    }

    #[track_caller]
    fn wait_for_emulator(&self, description: &str, condition: impl Fn(&Emulator) -> bool) -> &Self {
        let wait_result =
            self.emulator
                .1
                .wait_timeout_while(self.lock_emulator(), TEST_TIMEOUT, |emulator| !condition(emulator));
        let (emulator, timeout_result) = wait_result.unwrap_or_else(PoisonError::into_inner);
        assert!(
            !timeout_result.timed_out(),
            "timed out waiting for {description}:\n{}",
            screen_text(emulator.parser.screen())
        );
        self
    }

    #[track_caller]
    pub fn wait_for_screen(&self, description: &str, condition: impl Fn(&Screen) -> bool) -> &Self {
        self.wait_for_emulator(description, |emulator| condition(emulator.parser.screen()))
    }

    #[track_caller]
    pub fn wait_for_text(&self, text: &str) -> &Self {
        self.wait_for_screen(&format!("{text:?}"), |screen| screen_text(screen).contains(text))
    }

    #[track_caller]
    pub fn wait_for_texts(&self, texts: &[&str]) -> &Self {
        self.wait_for_screen(&format!("{texts:?}"), |screen| {
            texts.iter().all(|text| screen_text(screen).contains(text))
        })
    }

    /// Waits until `text` is not on the screen.
    #[track_caller]
    pub fn wait_for_no_text(&self, text: &str) -> &Self {
        self.wait_for_screen(&format!("the end of {text:?}"), |screen| !screen_text(screen).contains(text))
    }

    /// Waits until the raw output contains `bytes`.
    #[track_caller]
    pub fn wait_for_output(&self, bytes: &str) -> &Self {
        self.wait_for_emulator(&format!("{bytes:?}"), |emulator| {
            String::from_utf8_lossy(&emulator.output).contains(bytes)
        })
    }

    pub fn screen(&self) -> Screen {
        self.lock_emulator().parser.screen().clone()
    }

    pub fn text(&self) -> String {
        screen_text(&self.screen())
    }

    /// Returns the scrollback followed by the screen's text.
    pub fn text_with_scrollback(&self) -> String {
        let mut screen = self.screen();
        screen.set_scrollback(usize::MAX);
        let mut history = String::new();
        for offset in (1..=screen.scrollback()).rev() {
            screen.set_scrollback(offset);
            history.extend([screen.rows(0, screen.size().1.get()).next().unwrap().trim_end(), "\n"]);
        }
        history + &self.text()
    }

    /// Returns all raw output written to the terminal.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.lock_emulator().output).into_owned()
    }

    /// Waits for `text` and returns its row and column. No wide characters may precede it in its row.
    #[track_caller]
    pub fn locate_text(&self, text: &str) -> (u16, u16) {
        let screen = self.wait_for_text(text).text();
        let (row, line) = (0..).zip(screen.lines()).find(|(_, line)| line.contains(text)).unwrap();
        (row, line[..line.find(text).unwrap()].chars().count() as u16)
    }

    #[track_caller]
    pub fn locate_cell(&self, text: &str) -> vt100::Cell {
        let (row, column) = self.locate_text(text);
        self.screen().cell(row, column).unwrap().clone()
    }

    pub fn process_id(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    #[track_caller]
    pub fn assert_exit_code(&mut self, code: u32) {
        wait_until("Tenon has exited", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.try_wait().unwrap().unwrap().exit_code(), code, "{}", self.text());
    }

    /// Waits until every terminal mode is restored to its state before Tenon started.
    #[track_caller]
    pub fn assert_restored(&self) {
        self.wait_for_emulator("the terminal's modes", |Emulator { parser, output, .. }| {
            let (screen, output) = (parser.screen(), String::from_utf8_lossy(output));
            let is_balanced = |on: &str, off: &str| output.matches(on).count() == output.matches(off).count();
            !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
                && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
                && is_balanced("\x1b[>1u", "\x1b[<u")
                && is_balanced("\x1b[>4;2m", "\x1b[>4m")
                && is_balanced("\x1b[?7l", "\x1b[?7h")
        });
        wait_until("the line discipline is restored", || self.has_initial_termios());
    }

    /// Returns `true` if the termios settings, including echo, equal those at startup.
    pub fn has_initial_termios(&self) -> bool {
        format!("{:?}", self.pty.master.get_termios().unwrap()) == self.initial_termios
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // `kill` sends SIGHUP, and SIGKILL if the process is still running shortly afterward.
            let _ = self.child.kill();
            wait_until("the killed process has exited", || !matches!(self.child.try_wait(), Ok(None)));
        }
    }
}
