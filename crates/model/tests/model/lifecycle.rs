//! Scale-to-zero endpoints, and model servers that Tenon starts.

use std::{
    env, fs, io,
    net::TcpStream,
    os::unix::{fs::PermissionsExt, net::UnixListener},
    process::Command,
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};
use tenon_mock_model::{Api, MockModel, Step};
use tenon_model::Model;
use tenon_protocol::Event;
use tokio::time::sleep;

use crate::support::{
    TestChat, TestHome, build_provider_entry, collect_warnings, create_error_step, reserve_closed_port,
};

const SHORT_KEEP_AWAKE: Option<Duration> = Some(Duration::from_millis(400));

/// Creates the model `id`. Sets `keep_awake` directly, so it may be below the minimum that settings allow.
fn create_model(home: &TestHome, id: &str, entry: Value, keep_awake: Option<Duration>) -> Model {
    let mut settings = home.load_settings(&json!({ "providers": { id.split('/').next().unwrap(): entry } }));
    settings.keep_awake = keep_awake;
    Model::new(id, &settings, &home.paths).unwrap()
}

async fn wait_until(condition: impl Fn() -> bool) {
    for _ in 0..3000 {
        if condition() {
            return;
        }
        sleep(Duration::from_millis(20)).await;
    }
    panic!("timed out waiting for the condition");
}

#[test]
fn keep_awake_has_bounds() {
    let home = TestHome::new();
    let parse_keep_awake = |text: &str| {
        let file = home.paths.home.join("settings.json");
        fs::write(&file, json!({ "keepAwake": text }).to_string()).unwrap();
        let (settings, extensions) = tenon_config::load_user(&file);
        (settings.keep_awake.map(|duration| duration.as_secs() / 60), extensions.diagnostics.len())
    };
    assert_eq!(
        ["1m", "1.5h", "8h", "off"].map(parse_keep_awake),
        [(Some(1), 0), (Some(90), 0), (Some(480), 0), (None, 0)]
    );
    assert_eq!(["30s", "9h", "0m", "NaNm", ""].map(parse_keep_awake), [(Some(15), 1); 5]);
}

#[tokio::test]
async fn request_waits_until_the_endpoint_is_ready() {
    let mut chat = TestChat::with_settings(
        Api::Chat,
        "lab/m",
        json!({ "sleeps": true, "maxAttempts": 1 }),
        [Step::reply_text("Up")],
    );
    chat.mock.set_scaled_to_zero(true);
    let mut events = Vec::new();
    let mut on_event = |event| {
        chat.mock.set_scaled_to_zero(false);
        events.push(event);
    };
    chat.model.request_reply(&mut chat.conversation, &mut on_event).await.unwrap();
    assert!(
        matches!(events[..], [Event::Waking { elapsed_ms: 1000.. }, .., Event::Awake, _, _]),
        "{events:?}"
    );
    assert_eq!(chat.mock.requests().len(), 1);
    assert!(
        chat.mock.auxiliary_requests().iter().all(|ping| ping.path == "/v1/models" && ping.body.is_empty())
    );
}

#[tokio::test]
async fn cold_start_times_out() {
    let mut chat =
        TestChat::with_settings(Api::Chat, "lab/m", json!({ "sleeps": true, "wakeTimeout": 0.2 }), []);
    chat.mock.set_scaled_to_zero(true);
    let error = chat.try_request_reply().await.unwrap_err().to_string();
    assert!(error.contains("was not ready within 0.2 s") && error.contains("wakeTimeout"), "{error}");
}

#[tokio::test]
async fn endpoint_is_polled_again_after_scaling_to_zero() {
    let steps = [
        Step::reply_text("One"),
        create_error_step(503, "Asleep").with_header("retry-after", "0"),
        Step::reply_text("Two"),
    ];
    let mut chat = TestChat::with_settings(Api::Chat, "lab/m", json!({ "sleeps": true }), steps);
    chat.request_reply().await;
    chat.push_user_message("More");
    chat.request_reply().await;
    assert_eq!(chat.mock.auxiliary_requests().len(), 2);
}

#[tokio::test]
async fn pings_stop_after_keep_awake_expires() {
    let count_pings = async |sleeps, keep_awake| {
        let mock = MockModel::start(Api::Chat, []);
        let model = create_model(
            &TestHome::new(),
            "lab/m",
            build_provider_entry(Api::Chat, &mock, json!({ "sleeps": sleeps })),
            keep_awake,
        );
        model.wait_until_ready(&mut drop).await.unwrap();
        while sleeps && keep_awake.is_some() && mock.auxiliary_requests().len() < 2 {
            model.wait_until_ready(&mut drop).await.unwrap();
            sleep(Duration::from_millis(20)).await;
        }
        let pings_while_active = mock.auxiliary_requests().len();
        sleep(Duration::from_millis(1200)).await;
        (pings_while_active, mock.auxiliary_requests().len() - pings_while_active)
    };
    let counts = tokio::join!(
        count_pings(true, SHORT_KEEP_AWAKE),
        count_pings(true, None),
        count_pings(false, SHORT_KEEP_AWAKE)
    );
    // `keepAwake` spans four ping intervals, and one more ping may have been in flight.
    assert!(matches!(counts, ((2.., 0..=5), (1, 0), (0, 0))), "{counts:?}");
}

#[tokio::test]
async fn ollama_receives_keep_alive_and_reports_its_context_window() {
    for (keep_awake, keep_alive) in [(Some(Duration::from_mins(15)), json!(900)), (None, Value::Null)] {
        let mut chat = TestChat::new(Api::Chat, [Step::reply_text("")]);
        chat.model = create_model(
            &TestHome::new(),
            "ollama/q",
            json!({ "baseUrl": chat.mock.base_url() }),
            keep_awake,
        );
        let loaded = json!([{ "name": "p:latest", "context_length": 9000 }, { "name": "q:latest", "context_length": 4096 }]);
        chat.mock.serve_json("/api/ps", json!({ "models": loaded }));
        chat.request_reply().await;
        let load_request = &chat.mock.auxiliary_requests()[0];
        assert_eq!(
            (load_request.path.as_str(), &load_request.json["keep_alive"]),
            ("/api/generate", &keep_alive)
        );
        assert_eq!(chat.model.context_window(), 4096);
        assert!(
            matches!(collect_warnings(&chat.events)[..], [text] if text.contains("OLLAMA_CONTEXT_LENGTH"))
        );
    }
}

#[tokio::test]
async fn llama_server_is_checked_for_tool_support() {
    let mut chat = TestChat::new(Api::Chat, vec![Step::reply_text("").with_header("server", "llama.cpp"); 3]);
    let props = |supports_tools| json!({ "chat_template_caps": { "supports_tools": supports_tools }, "default_generation_settings": { "n_ctx": 200_000 } });
    chat.mock.serve_json("/props?model=m", props(false));
    let error = chat.try_request_reply().await.unwrap_err().to_string();
    assert!(error.contains("does not support tools") && error.contains("--chat-template-file"), "{error}");

    chat.mock.serve_json("/props?model=m", props(true));
    chat.request_reply().await;
    chat.request_reply().await;
    assert_eq!((chat.model.context_window(), chat.mock.auxiliary_requests().len()), (200_000, 2));
    assert_eq!(chat.events, []);
}

#[test]
#[ignore = "other tests run it as a subprocess"]
fn supervisor_process() {
    if let Some(config) = env::args().find(|argument| argument.starts_with('{')) {
        tenon_model::run_supervisor(&config).unwrap();
    }
}

/// Fake llama-server that proxies connections from its Unix socket to a mock.
#[test]
#[ignore = "other tests run it as a subprocess"]
fn relay_process() {
    let (Ok(socket), Ok(mock)) = (env::var("RELAY_FROM"), env::var("RELAY_TO")) else { return };
    for client in UnixListener::bind(socket).unwrap().incoming().flatten() {
        let server = TcpStream::connect(&mock).unwrap();
        let (mut reader, mut writer) = (client.try_clone().unwrap(), server.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut reader, &mut writer));
        thread::spawn(move || io::copy(&mut &server, &mut &client));
    }
}

fn enable_supervisor() {
    tenon_model::enable_supervisor(|| {
        let mut command = Command::new(env::current_exe()?);
        command.env_clear().args(["--ignored", "--exact", "--nocapture", "lifecycle::supervisor_process"]);
        Ok(command)
    });
}

/// A home directory with a model file and a fake `llama-server` that logs each launch.
struct LocalServerFixture(TestHome);

impl LocalServerFixture {
    fn new(mock: &MockModel) -> Self {
        enable_supervisor();
        let home = TestHome::new();
        let address = mock.base_url().replace("http://", "").replace("/v1", "");
        let script = format!(
            "#!/bin/sh\necho $$ \"$@\" >> starts\nfor last; do :; done\nexport RELAY_FROM=$last RELAY_TO={address}\n\
             exec '{}' --ignored --exact lifecycle::relay_process",
            env::current_exe().unwrap().display()
        );
        fs::write(home.paths.home.join("m.gguf"), "").unwrap();
        fs::write(home.paths.home.join("serve"), script).unwrap();
        fs::set_permissions(home.paths.home.join("serve"), fs::Permissions::from_mode(0o700)).unwrap();
        Self(home)
    }

    fn create_model(&self, name: &str, keep_awake: Option<Duration>) -> Model {
        create_model(
            &self.0,
            &format!("local/{name}"),
            json!({ "start": ["~/serve", "-ngl", "9"] }),
            keep_awake,
        )
    }

    /// Returns the PID and arguments of each launch.
    fn read_launches(&self) -> Vec<(Pid, String)> {
        let starts = fs::read_to_string(self.0.paths.home.join("starts")).unwrap();
        let starts = starts.lines().filter_map(|line| line.split_once(' '));
        starts
            .map(|(pid, arguments)| (Pid::from_raw(pid.parse().unwrap()).unwrap(), arguments.into()))
            .collect()
    }

    fn is_running(&self) -> bool {
        self.read_launches().iter().any(|(pid, _)| test_kill_process(*pid).is_ok())
    }
}

#[tokio::test]
async fn clients_share_a_managed_server_that_stops_after_the_last_one() {
    let mut chat = TestChat::new(Api::Chat, [Step::reply_text("Still here")]);
    let fixture = LocalServerFixture::new(&chat.mock);
    let first = fixture.create_model("m.gguf", None);
    chat.model = fixture.create_model("./m.gguf", None);
    let (mut first_listener, mut second_listener) = (drop, drop);
    tokio::try_join!(
        first.wait_until_ready(&mut first_listener),
        chat.model.wait_until_ready(&mut second_listener)
    )
    .unwrap();
    drop(first);
    sleep(Duration::from_millis(600)).await;
    assert_eq!(chat.request_reply().await.text(), "Still here");

    let [(_, arguments)] = &fixture.read_launches()[..] else { panic!("{:?}", fixture.read_launches()) };
    assert!(
        arguments.starts_with("--jinja -c 32768 -m /") && arguments.contains("m.gguf -ngl 9 --host "),
        "{arguments}"
    );
    drop(chat);
    wait_until(|| !fixture.is_running()).await;
}

#[tokio::test]
async fn an_idle_server_stops_but_a_busy_one_does_not() {
    let slow = Step::reply_text("Slow").with_chunk_delay(Duration::from_millis(150));
    let mut chat = TestChat::new(Api::Chat, [slow, Step::reply_text("Again")]);
    let fixture = LocalServerFixture::new(&chat.mock);
    chat.model = fixture.create_model("owner/repository:Q4", SHORT_KEEP_AWAKE);
    assert_eq!(chat.request_reply().await.text(), "Slow");
    assert!(fixture.read_launches()[0].1.contains("-hf owner/repository:Q4"));
    wait_until(|| !fixture.is_running()).await;

    chat.push_user_message("More");
    assert_eq!(chat.request_reply().await.text(), "Again");
    assert_eq!(fixture.read_launches().len(), 2);
    wait_until(|| !fixture.is_running()).await;
}

#[tokio::test]
async fn managed_server_outlives_its_client_for_keep_awake() {
    let mock = MockModel::start(Api::Chat, []);
    let fixture = LocalServerFixture::new(&mock);
    fixture.create_model("m.gguf", Some(Duration::from_mins(1))).wait_until_ready(&mut drop).await.unwrap();
    sleep(Duration::from_millis(600)).await;
    assert!(fixture.is_running());
    kill_process(fixture.read_launches()[0].0, Signal::KILL).unwrap();
}

#[tokio::test]
async fn server_startup_failure_reports_the_cause() {
    enable_supervisor();
    let (_socket, address) = reserve_closed_port();
    let cases = [
        (json!(["/bin/sh", "-c", "echo out of memory >&2; exit 3"]), "out of memory"),
        (json!(["tenon-has-no-such-program"]), "is not on PATH"),
    ];
    for (start, expected) in cases {
        let home = TestHome::new();
        let model = create_model(&home, "lab/m", json!({ "baseUrl": address, "start": start }), None);
        let error = model.wait_until_ready(&mut drop).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
