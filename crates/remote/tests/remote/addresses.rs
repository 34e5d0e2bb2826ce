//! Tests for listen addresses, TLS and the QR code. They bind only to loopback.

use std::{fs, net::IpAddr, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;
use serde_json::{Value, json};
use tenon_config::{ListenConfig, Settings, files};
use tenon_remote::{PageUrl, render_qr_code};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};

use crate::harness::{AUTO_PAIRING, TestServer, expect_string, fetch_status, listen_on_any_port};

/// Loads `json` as the user's settings file. Returns the settings and the diagnostic messages.
fn load_settings(json: Value) -> (Settings, Vec<String>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json.to_string()).unwrap();
    let (settings, extensions) = tenon_config::load_user(file.path());
    (settings, extensions.diagnostics.iter().map(ToString::to_string).collect())
}

fn parse_listen(setting: Value) -> ListenConfig {
    let (settings, diagnostics) = load_settings(json!({ "remoteListen": setting }));
    assert_eq!(diagnostics, [""; 0]);
    settings.remote_listen
}

fn build_page_url(setting: Value) -> PageUrl {
    let local_addresses =
        ["127.0.0.1", "fd00::5", "169.254.3.3", "172.17.0.1", "100.70.1.1", "192.168.1.20", "10.8.0.2"];
    PageUrl::new(&parse_listen(setting), || local_addresses.iter().map(|ip| ip.parse().unwrap()).collect())
        .unwrap()
}

#[test]
fn non_loopback_addresses_always_use_tls() {
    let cases = [
        (json!({}), false, "http://127.0.0.1:7460"),
        (json!("[::1]:9000"), false, "http://[::1]:9000"),
        (json!("0.0.0.0"), true, "https://192.168.1.20:7460"),
        (json!("[::]:9000"), true, "https://192.168.1.20:9000"),
        (json!("10.8.0.2:443"), true, "https://10.8.0.2"),
        (json!({ "address": "100.70.1.1", "alwaysTls": false }), true, "https://100.70.1.1:7460"),
        (json!({ "alwaysTls": true }), true, "https://127.0.0.1:7460"),
        (json!({ "url": "https://desk.example.ts.net/" }), false, "https://desk.example.ts.net"),
        (
            json!({ "address": "0.0.0.0", "url": "https://desk.example:7460" }),
            true,
            "https://desk.example:7460",
        ),
    ];
    for (setting, tls, origin) in cases {
        assert_eq!(
            (parse_listen(setting.clone()).needs_tls(), build_page_url(setting).origin()),
            (tls, origin)
        );
    }
    let offline = PageUrl::new(&parse_listen(json!("0.0.0.0")), || vec![IpAddr::from([127, 0, 0, 1])]);
    assert!(offline.unwrap_err().to_string().contains("remoteListen"));
}

#[test]
fn invalid_settings_are_reported_and_fall_back_to_safe_defaults() {
    let cases = [
        (json!("everywhere"), "needs an IP address"),
        (json!(7460), "needs an IP address"),
        (json!({ "address": "0.0.0.0", "url": "http://desk.example" }), "needs an https URL"),
        (json!({ "url": "https://desk.example/tenon" }), "without a path"),
        (json!({ "url": "https://me@desk.example" }), "without a path"),
        (json!({ "adress": "0.0.0.0" }), "did you mean `address`"),
    ];
    for (setting, expected_message) in cases {
        let (settings, diagnostics) = load_settings(json!({ "remoteListen": setting }));
        assert!(diagnostics[0].contains(expected_message), "{diagnostics:?}");
        assert_eq!(settings.remote_listen, ListenConfig::default());
    }
    for (value, expected_asks, diagnostic_count) in [("auto", false, 0), ("ask", true, 0), ("aks", true, 1)] {
        let loaded = load_settings(json!({ "remotePairing": value }));
        assert_eq!(
            (loaded.0.remote_pairing_requires_approval, loaded.1.len()),
            (expected_asks, diagnostic_count)
        );
    }
}

#[test]
fn only_the_pages_host_and_origin_are_allowed() {
    let [plain, lan] = [json!({}), json!("0.0.0.0")].map(build_page_url);
    let tailnet = build_page_url(json!({ "url": "https://desk.example.ts.net" }));
    let cases = [
        (&plain, "127.0.0.1:7460", None, true),
        (&plain, "localhost:9000", Some("http://localhost:9000"), true),
        (&plain, "[::1]:9000", Some("http://[::1]:9000"), true),
        (&plain, "localhost:9000", Some("http://localhost:3000"), false),
        (&plain, "127.0.0.1:7460", Some("https://127.0.0.1:7460"), false),
        (&plain, "127.0.0.1:7460", Some(""), false),
        (&plain, "", None, false),
        (&plain, "other.example:7460", Some("http://other.example:7460"), false),
        (&plain, "localhost.other.example", None, false),
        (&plain, "other.example@localhost", None, false),
        (&plain, "localhost/.other.example", None, false),
        (&plain, "192.168.1.20:7460", None, false),
        (&lan, "192.168.1.20:7460", Some("https://192.168.1.20:7460"), true),
        (&lan, "192.168.1.20:7460", Some("http://192.168.1.20:7460"), false),
        (&lan, "192.168.1.20:7461", None, false),
        (&tailnet, "desk.example.ts.net", Some("https://desk.example.ts.net"), true),
        (&tailnet, "127.0.0.1:7460", Some("https://desk.example.ts.net"), true),
        (&tailnet, "desk.example.ts.net", Some("http://desk.example.ts.net"), false),
        (&tailnet, "desk.example.ts.net", Some("https://desk.example.ts.net:8443"), false),
    ];
    for (page_url, host, origin, expected) in cases {
        assert_eq!(
            page_url.allows_request(host, origin),
            expected,
            "{host} from {origin:?} at {}",
            page_url.origin()
        );
    }
}

#[tokio::test]
async fn second_session_binds_a_higher_port() {
    let first = TestServer::start().await;
    let second =
        first.start_sibling(&ListenConfig { address: first.remote.address(), ..listen_on_any_port() }).await;
    assert!(second.remote.address().port() > first.remote.address().port());
    assert_eq!(
        fetch_status(second.build_pair_request(&second.remote.create_pairing_link(AUTO_PAIRING))).await,
        200
    );
}

#[tokio::test]
async fn tls_reuses_the_stored_certificate_and_reports_its_fingerprint() {
    let with_tls = ListenConfig { always_tls: true, ..listen_on_any_port() };
    let first = TestServer::start_with(&with_tls).await;
    let stored: Value =
        serde_json::from_slice(&fs::read(first.paths.secrets().join("remote/certificate.json")).unwrap())
            .unwrap();
    let certificate = BASE64_STANDARD.decode(expect_string(&stored["certificate"])).unwrap();
    let server = first.start_sibling(&with_tls).await;
    assert_eq!(
        server.remote.fingerprint().unwrap().replace(' ', "").to_lowercase(),
        files::sha256_hex(&certificate)
    );
    assert!(server.remote.create_pairing_link(AUTO_PAIRING).starts_with("https://"));
    assert!(server.build_request(Method::GET, "/", "").send().await.is_err(), "plain HTTP was answered");

    let mut roots = RootCertStore::empty();
    roots.add(certificate.into()).unwrap();
    let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let client = reqwest::Client::builder().no_proxy().resolve("localhost", server.remote.address());
    let client = client.tls_backend_preconfigured(config).build().unwrap();
    // A peer that never starts its handshake must not block other connections.
    let _idle_connection = std::net::TcpStream::connect(server.remote.address()).unwrap();
    let page =
        client.get(format!("https://localhost:{}", server.remote.address().port())).send().await.unwrap();
    assert!(page.text().await.unwrap().contains("<title>Tenon</title>"));
}

#[tokio::test]
async fn the_qr_code_scans_and_fits_a_small_terminal() {
    let link = TestServer::start().await.remote.create_pairing_link(AUTO_PAIRING);
    let code = render_qr_code(&link).unwrap();
    let rows: Vec<Vec<char>> = code.lines().map(|line| line.chars().collect()).collect();
    assert!(rows.len() <= 19 && rows[0].len() <= 40, "{code}");

    let scale = 4;
    let mut image =
        rqrr::PreparedImage::prepare_from_bitmap(rows[0].len() * scale, rows.len() * 2 * scale, |x, y| {
            let (cell, is_upper) = (rows[y / scale / 2][x / scale], (y / scale).is_multiple_of(2));
            cell == '█' || cell == if is_upper { '▀' } else { '▄' }
        });
    assert_eq!(image.detect_grids()[0].decode().unwrap().1, link);
}
