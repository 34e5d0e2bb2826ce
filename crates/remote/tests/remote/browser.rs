//! Tests the page in Chromium. The script in `interop/remote` drives the test and sends this process
//! commands to act as the session.

use std::{env, path::Path, process::Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use tenon_config::ListenConfig;
use tenon_protocol::Request;
use tenon_remote::PairingOptions;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use crate::harness::{AUTO_PAIRING, TestServer, listen_on_any_port};

#[tokio::test]
#[ignore = "needs interop/run"]
async fn the_page_works_in_a_phones_browser() {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../interop/remote/page.js");
    let (home, mut node) = (TempDir::new().unwrap(), Command::new("node"));
    let inherited_env = env::vars_os().filter(|(name, _)| name == "PATH" || name == "SCREENSHOTS");
    node.env_clear().env("HOME", home.path()).envs(inherited_env);
    let mut node =
        node.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let (mut replies, mut commands) =
        (node.stdin.take().unwrap(), BufReader::new(node.stdout.take().unwrap()).lines());

    let mut server = TestServer::start().await;
    while let Some(line) = commands.next_line().await.unwrap() {
        let (command, arguments): (String, Value) = serde_json::from_str(&line).unwrap();
        let reply = match command.as_str() {
            "start_session" => {
                let listen = ListenConfig { always_tls: arguments["tls"] == true, ..listen_on_any_port() };
                server = TestServer::start_with(&listen).await;
                Value::Null
            }
            "create_link" => json!(server.remote.create_pairing_link(PairingOptions {
                requires_confirmation: arguments["requiresConfirmation"] == true,
                ..AUTO_PAIRING
            })),
            "publish_events" => {
                let events = arguments.as_array().unwrap().iter();
                events.map(|event| server.session.publish_event(event.clone())).collect()
            }
            "take_requests" => server.session.take_device_requests(),
            "respond" => {
                let result = serde_json::from_value(arguments["result"].clone()).unwrap();
                server.session.respond_to_device(&arguments["request"], result);
                Value::Null
            }
            "respond_to_terminal" => {
                server.session.client.send(Request::ShowHelp);
                let incoming =
                    server.session.wait_for_local_request(|request| *request == Request::ShowHelp).await;
                incoming.responder.send_response(serde_json::from_value(arguments).unwrap());
                Value::Null
            }
            "confirm_pairing" => {
                let pairing = server.session.wait_for_pairing_question().await;
                let verification_code = json!(pairing.verification_code());
                pairing.send_answer(true);
                verification_code
            }
            "revoke_device" => {
                server.revoke_first_device().await;
                server.remote.disconnect_revoked().await;
                Value::Null
            }
            _ => panic!("unknown command: {command}"),
        };
        replies.write_all(format!("{reply}\n").as_bytes()).await.unwrap();
    }
    assert!(node.wait().await.unwrap().success());
}
