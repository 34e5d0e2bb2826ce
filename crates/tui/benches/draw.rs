//! Measures the latency from an input or event to its frame's output, in a session with a long transcript.

use std::{hint::black_box, time::Instant};

use serde_json::json;
use tempfile::TempDir;
use tenon_client::{Retention, create_connection};
use tenon_config::Paths;
use tenon_protocol::{Event, RequestId, ToolOutput, Usage};
use tenon_tui::{Palette, Size, TerminalInput, Ui, UiOptions};

const MESSAGE_COUNT: usize = 10_000;
const SIZE: Size = Size { rows: 50, columns: 120 };
const CODE: &str = "    let total: u64 = items.iter().map(|item| item.price * 100).sum(); // in cents\n";

/// Builds a reply whose code includes `turn`, so that it misses the syntax highlighting cache.
fn build_reply(turn: usize) -> String {
    let prose = "The total is **cached**, and `undo` never updates it, so the next sum is wrong. ".repeat(4);
    format!(
        "## Cause\n\n{prose}\n\n- one\n- two\n\n```rust\n// {turn}\n{}```\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n",
        CODE.repeat(8)
    )
}

/// Builds a UI whose transcript consists of prompts, tool calls and replies in equal numbers.
fn build_long_session(home: &TempDir, full_screen: bool) -> Ui {
    let options = UiOptions::load(Paths::from_home(home.path(), home.path()), full_screen, None);
    let (client, ..) = create_connection(Retention::UntilRead);
    let mut ui =
        Ui::new(client, options, Palette { use_color: true, true_color: true, background: None }, SIZE);
    ui.handle_input(&TerminalInput::Background([20; 3]));
    for turn in 0..MESSAGE_COUNT.div_ceil(3) {
        let (id, input) = (turn.to_string(), json!({ "command": "cargo test" }));
        ui.apply_event(&Event::Prompt { text: "Why is the total wrong after an undo?".into() });
        ui.apply_event(&Event::CallStarted { id: id.clone(), parent: None, tool: "shell".into(), input });
        ui.apply_event(&Event::CallFinished { id, output: ToolOutput::from_text("test ok\n".repeat(40)) });
        ui.apply_event(&Event::Reply { text: build_reply(turn), usage: Usage::default() });
    }
    ui
}

/// Applies `change` and draws a frame for each of `items`, then prints the median and p99 latency.
fn measure_latency<T>(
    label: &str,
    ui: &mut Ui,
    items: impl IntoIterator<Item = T>,
    change: impl Fn(&mut Ui, T),
) {
    let mut times = Vec::from_iter(items.into_iter().map(|item| {
        let start = Instant::now();
        change(ui, item);
        black_box(ui.draw_frame());
        start.elapsed()
    }));
    times.sort();
    let [median, p99] = [50, 99].map(|percent| times[times.len() * percent / 100]);
    println!("  {label:<44} median {median:>9.2?}   99th percentile {p99:>9.2?}");
}

fn measure_streaming(label: &str, ui: &mut Ui, text: &str) {
    let deltas = text.split_inclusive(' ').filter(|word| *word != " ");
    measure_latency(label, ui, deltas, |ui, text| ui.apply_event(&Event::TextDelta { text: text.into() }));
}

fn main() {
    let (home, press_key) = (TempDir::new().unwrap(), |ui: &mut Ui, name: &str| {
        ui.handle_input(&TerminalInput::Key(name.parse().unwrap()))
    });
    for (view, full_screen) in [("full screen", true), ("classic", false)] {
        println!("{view}, {MESSAGE_COUNT} messages, {} by {}", SIZE.columns, SIZE.rows);
        let ui = &mut build_long_session(&home, full_screen);
        measure_latency("the first frame, once", ui, [()], |_, ()| {});
        measure_latency("a keystroke", ui, ["w", "o", "r", "d", "space"].repeat(100), press_key);
        ui.apply_event(&Event::Busy { request: RequestId(1) });
        measure_streaming("a streamed chunk", ui, &String::from_iter((0..5).map(build_reply)));
        ui.apply_event(&Event::TextDelta { text: format!("```rust\n{}", CODE.repeat(1_000)) });
        ui.draw_frame();
        measure_streaming("a chunk, 1,000 lines into a block of code", ui, &CODE.repeat(20));
        ui.apply_event(&Event::Idle);
        if full_screen {
            measure_latency("a page up", ui, ["pageup"; 100], press_key);
            measure_latency("a resize", ui, 80..SIZE.columns, |ui, columns| {
                ui.set_size(Size { columns, ..SIZE })
            });
        }
    }
}
