//! Serves the replies in a JSON file over the Chat Completions API: `[{ "text", "tool", "arguments" }]`.
//! Prints its base URL, then `played` once the last reply is requested, and exits when stdin closes.

use std::{env, error::Error, fs, io};

use serde_json::Value;
use tenon_mock_model::{Api, MockModel, Step};

fn parse_step(reply: &Value) -> Step {
    let call = reply["tool"].as_str().map(|tool| (tool, reply["arguments"].clone()));
    Step::call_tools(call).with_text(reply["text"].as_str().unwrap_or_default())
}

fn main() -> Result<(), Box<dyn Error>> {
    let file = env::args().nth(1).ok_or("usage: play REPLIES.json")?;
    let replies: Vec<Value> = serde_json::from_slice(&fs::read(file)?)?;
    let model = MockModel::start(Api::Chat, replies.iter().map(parse_step));
    println!("{}", model.base_url());
    model.wait_for_requests(replies.len());
    println!("played");
    io::read_to_string(io::stdin())?;
    Ok(())
}
