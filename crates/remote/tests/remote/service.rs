//! Tests for `run_remote_control`, which handles the `/remote` requests.

use std::{fs, net::TcpStream};

use serde_json::{Value, json};
use tempfile::TempDir;
use tenon_client::{ClientKind, IncomingRequest};
use tenon_config::Paths;
use tenon_protocol::{ErrorCode, OutputBlock, RemoteAction, Request, RequestError, Response};
use tenon_remote::{DeviceStore, run_remote_control};
use tenon_test_support::with_timeout;
use tokio::{sync::mpsc, task::JoinHandle};

use crate::harness::{FakeSession, NdjsonReader, create_http_client, expect_string};

struct TestService {
    _home: TempDir,
    paths: Paths,
    session: FakeSession,
    sender: mpsc::UnboundedSender<IncomingRequest>,
    task: JoinHandle<()>,
}

impl TestService {
    fn start() -> Self {
        let home = TempDir::new().unwrap();
        let (paths, session) = (Paths::from_home(home.path(), home.path()), FakeSession::new());
        let (sender, receiver) = mpsc::unbounded_channel();
        let task = tokio::spawn(run_remote_control(session.client.clone(), paths.clone(), receiver));
        let service = Self { _home: home, paths, session, sender, task };
        service.write_settings(json!({ "remoteListen": "127.0.0.1:0" }));
        service
    }

    fn write_settings(&self, settings: impl ToString) {
        fs::create_dir_all(&self.paths.config).unwrap();
        fs::write(self.paths.user_settings(), settings.to_string()).unwrap();
    }

    /// Sends `action` from a new client of `kind`, and forwards it to the service as the session does.
    async fn run_action(
        &mut self,
        action: RemoteAction,
        kind: ClientKind,
    ) -> Result<Vec<OutputBlock>, RequestError> {
        let mut client = self.session.client.connect(kind);
        let id = client.send(Request::RemoteControl { action });
        let mut requests = std::iter::from_fn(|| self.session.requests.try_recv().ok());
        let incoming = requests.find(|incoming| incoming.responder.request_id() == id).unwrap();
        assert!(self.sender.send(incoming).is_ok());
        match with_timeout("the service responds", client.wait_for_response(id)).await? {
            Response::Output { blocks } => Ok(blocks),
            response => panic!("expected output, got {response:?}"),
        }
    }

    async fn create_link(&mut self) -> Vec<OutputBlock> {
        self.run_action(RemoteAction::CreateLink, ClientKind::Local).await.unwrap()
    }
}

/// Returns the origin and the pairing code of the link in `blocks`.
fn parse_link(blocks: &[OutputBlock]) -> (&str, &str) {
    let [.., OutputBlock::Verbatim { text: link }, OutputBlock::Verbatim { .. }] = blocks else {
        panic!("expected a link and a QR code, got {blocks:?}")
    };
    link.split_once("/#").unwrap()
}

/// Opens the link in `blocks` as a new device, and returns the server's first message.
async fn open_link(blocks: &[OutputBlock]) -> Value {
    let (origin, code) = parse_link(blocks);
    let request = create_http_client().post(format!("{origin}/pair")).bearer_auth(code);
    NdjsonReader::from_request(request).await.next_message().await
}

fn is_listening(blocks: &[OutputBlock]) -> bool {
    TcpStream::connect(parse_link(blocks).0.trim_start_matches("http://")).is_ok()
}

fn list_row_labels(block: &OutputBlock) -> Vec<&str> {
    let OutputBlock::Panel { panel } = block else { panic!("expected a panel, got {block:?}") };
    panel.rows.iter().map(|row| row.label.as_str()).collect()
}

#[tokio::test]
async fn the_server_listens_from_a_link_until_it_is_stopped() {
    let mut service = TestService::start();
    let (first, second) = (service.create_link().await, service.create_link().await);
    assert!(expect_string(&json!(first[0])["markdown"]).contains("ssh -L"), "{first:?}");
    assert_eq!(parse_link(&first).0, parse_link(&second).0);
    assert!(is_listening(&first));
    assert_eq!(
        service.run_action(RemoteAction::Stop, ClientKind::Local).await.unwrap(),
        [OutputBlock::from_markdown("Remote control is off.")]
    );
    assert!(!is_listening(&first));
    assert_eq!(open_link(&service.create_link().await).await["type"], "paired");
}

#[tokio::test]
async fn the_service_does_not_keep_the_session_running_and_stops_with_it() {
    let mut service = TestService::start();
    let link = service.create_link().await;
    drop(service.session.client);
    assert!(service.session.requests.is_closed());
    drop(service.sender);
    with_timeout("the service ends", service.task).await.unwrap();
    assert!(!is_listening(&link));
}

#[tokio::test]
async fn each_link_uses_the_current_settings_and_reports_their_diagnostics() {
    let mut service = TestService::start();
    let cases = [
        (r#"{ "remoteListen": "127.0.0.1:0" }"#, false, "paired"),
        (r#"{ "remotePairing": "ask" }"#, false, "waiting"),
        (r#"{ "remotePairing": "#, true, "waiting"),
        (r#"{ "remoteListen": "everywhere" }"#, true, "paired"),
    ];
    for (settings, expects_warning, expected_type) in cases {
        service.write_settings(settings);
        let blocks = service.create_link().await;
        assert_eq!(matches!(blocks[0], OutputBlock::Warning { .. }), expects_warning, "{settings}");
        assert_eq!(open_link(&blocks).await["type"], expected_type, "{settings}");
    }
}

#[tokio::test]
async fn a_revocation_by_a_device_is_announced_to_the_terminal() {
    let mut service = TestService::start();
    assert_eq!(open_link(&service.create_link().await).await["type"], "paired");
    let id = DeviceStore::new(&service.paths).list_devices().await.unwrap().remove(0).id;
    let blocks = service.run_action(RemoteAction::ListDevices, ClientKind::Local).await.unwrap();
    assert_eq!(list_row_labels(&blocks[0]), [&format!("Safari on iPhone ({id})"), "Pair a device…"]);

    let revoke = RemoteAction::RevokeDevice { id: id.clone() };
    let blocks = service.run_action(revoke.clone(), ClientKind::Remote).await.unwrap();
    assert_eq!(list_row_labels(&blocks[0]), [""; 0]);
    assert_eq!(service.session.wait_for_announcement().await, format!("Revoked Safari on iPhone (`{id}`)."));
    assert_eq!(service.run_action(revoke, ClientKind::Local).await.unwrap_err().code, ErrorCode::NotFound);
}
