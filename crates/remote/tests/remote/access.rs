//! Tests for pairing, authentication and revocation.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use reqwest::Method;
use serde_json::json;
use tenon_protocol::Request;
use tenon_remote::PairingOptions;

use crate::harness::{
    AUTO_PAIRING, CONFIRMED_PAIRING, NdjsonReader, TestServer, expect_string, extract_pairing_code,
    fetch_status, listen_on_any_port,
};

async fn assert_unauthorized(server: &mut TestServer, secret: &str) {
    let interrupt = json!({ "type": "interrupt", "request": 1 });
    for request in
        [server.build_feed_request(secret, 0), server.build_session_request(secret, "1", &interrupt)]
    {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 401);
        assert_eq!(response.text().await.unwrap(), "");
    }
    assert_eq!(server.session.take_device_requests(), json!([]));
}

#[tokio::test]
async fn only_a_token_of_this_session_is_accepted() {
    let mut server = TestServer::start().await;
    let (token, key) = server.pair_device().await;
    let (other_session_token, _) = server.start_sibling(&listen_on_any_port()).await.pair_device().await;
    let link = server.remote.create_pairing_link(AUTO_PAIRING);
    for secret in ["", "guess", &token[1..], extract_pairing_code(&link), &key, &other_session_token] {
        assert_unauthorized(&mut server, secret).await;
    }
    for secret in ["", &token, &key] {
        assert_eq!(fetch_status(server.build_request(Method::POST, "/pair", secret)).await, 401);
    }
    assert_eq!(fetch_status(server.build_feed_request(&token, 0)).await, 200);
    assert_eq!(
        fetch_status(server.build_pair_request(&link)).await,
        200,
        "invalid codes must not consume the link"
    );
}

#[tokio::test]
async fn a_link_pairs_one_device_unless_it_has_expired_or_been_replaced() {
    let server = TestServer::start().await;
    let expired =
        server.remote.create_pairing_link(PairingOptions { lifetime: Duration::ZERO, ..AUTO_PAIRING });
    assert_eq!(fetch_status(server.build_pair_request(&expired)).await, 401);
    let (replaced, link) =
        (server.remote.create_pairing_link(AUTO_PAIRING), server.remote.create_pairing_link(AUTO_PAIRING));
    assert_eq!(fetch_status(server.build_pair_request(&replaced)).await, 401);

    let pair_to_completion = async || {
        let response = server.build_pair_request(&link).send().await.unwrap();
        let status = response.status().as_u16();
        // The device is stored while the body streams.
        response.bytes().await.unwrap();
        status
    };
    let mut statuses = futures::future::join_all((0..4).map(|_| pair_to_completion())).await;
    statuses.sort();
    assert_eq!(statuses, [200, 401, 401, 401]);
    assert_eq!(
        Vec::from_iter(server.list_devices().await.iter().map(|device| &device.name)),
        ["Safari on iPhone"]
    );
}

#[tokio::test]
async fn foreign_origin_or_host_is_rejected_even_with_a_valid_secret() {
    let mut server = TestServer::start().await;
    let ((token, _), link) = (server.pair_device().await, server.remote.create_pairing_link(AUTO_PAIRING));
    let foreign_headers = [
        ("origin", "https://other.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("host", "other.example"),
    ];
    for (name, value) in foreign_headers {
        let interrupt = json!({ "type": "interrupt", "request": 1 });
        let pages = [Method::GET, Method::OPTIONS].map(|method| server.build_request(method, "/", ""));
        for request in [
            server.build_pair_request(&link),
            server.build_feed_request(&token, 0),
            server.build_session_request(&token, "1", &interrupt),
        ]
        .into_iter()
        .chain(pages)
        {
            assert_eq!(fetch_status(request.header(name, value)).await, 403, "{name}: {value}");
        }
    }
    assert_eq!(server.session.take_device_requests(), json!([]));
    assert_eq!(fetch_status(server.build_pair_request(&link)).await, 200);
}

#[tokio::test]
async fn no_secret_is_stored_or_set_as_a_cookie() {
    let server = TestServer::start().await;
    let link = server.remote.create_pairing_link(AUTO_PAIRING);
    let response = server.build_pair_request(&link).send().await.unwrap();
    assert_eq!(response.headers().get("set-cookie"), None);
    let paired: serde_json::Value = response.json().await.unwrap();

    let file = server.paths.secrets().join("remote/devices.json");
    let stored = fs::read_to_string(&file).unwrap();
    assert!(stored.contains(r#""version": 1"#) && stored.contains("Safari on iPhone"), "{stored}");
    for secret in
        [extract_pairing_code(&link), &expect_string(&paired["token"]), &expect_string(&paired["device_key"])]
    {
        assert!(!stored.contains(secret), "{stored}");
    }
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn revoking_a_device_disconnects_it_from_every_session() {
    let mut first = TestServer::start().await;
    let mut second = first.start_sibling(&listen_on_any_port()).await;
    let ((token, key), (other_token, _)) = (first.pair_device().await, first.pair_device().await);
    let pair_request = second
        .build_pair_request(&second.remote.create_pairing_link(AUTO_PAIRING))
        .header("device-key", &key);
    let second_token =
        expect_string(&NdjsonReader::from_request(pair_request).await.next_message().await["token"]);
    let feeds = [first.open_feed(&token, 0).await, second.open_feed(&second_token, 0).await];
    let mut other_feed = first.open_feed(&other_token, 0).await;
    let device = first.list_devices().await.remove(0);
    assert!(first.remote.is_connected(&device));

    first.revoke_first_device().await;
    first.remote.disconnect_revoked().await;
    first.session.publish_event(json!({ "type": "prompt", "text": "later" }));
    for mut feed in feeds {
        assert_eq!(feed.next_message().await, json!({ "type": "end", "reason": "revoked" }));
        assert!(feed.next_message().await.is_null());
    }
    assert!(!first.remote.is_connected(&device));
    assert_unauthorized(&mut first, &token).await;
    assert_unauthorized(&mut second, &second_token).await;
    assert_eq!(other_feed.next_message().await["event"]["text"], "later");
}

#[tokio::test]
async fn corrupt_device_list_denies_all_access_and_is_not_overwritten() {
    let mut server = TestServer::start().await;
    let (token, _) = server.pair_device().await;
    let file = server.paths.secrets().join("remote/devices.json");
    fs::write(&file, "{").unwrap();
    assert_unauthorized(&mut server, &token).await;
    let refusal = NdjsonReader::from_request(
        server.build_pair_request(&server.remote.create_pairing_link(AUTO_PAIRING)),
    )
    .await
    .next_message()
    .await;
    assert!(expect_string(&refusal["reason"]).contains("this file is corrupt"), "{refusal}");
    assert_eq!(fs::read_to_string(file).unwrap(), "{");
}

#[tokio::test]
async fn only_new_and_revoked_devices_need_confirmation() {
    let mut server = TestServer::start().await;
    let try_pairing = async |server: &mut TestServer, key: &str, is_confirmed: bool| {
        let link = server.remote.create_pairing_link(CONFIRMED_PAIRING);
        let mut lines =
            NdjsonReader::from_request(server.build_pair_request(&link).header("device-key", key)).await;
        let pairing = server.session.wait_for_pairing_question().await;
        assert_eq!(
            lines.next_message().await,
            json!({ "type": "waiting", "verification_code": pairing.verification_code() })
        );
        assert!(pairing.question.body.starts_with("Safari on iPhone "));
        assert_eq!(server.list_devices().await, []);
        assert_eq!(fetch_status(server.build_pair_request(&link)).await, 401);
        pairing.send_answer(is_confirmed);
        lines.next_message().await
    };
    assert_eq!(try_pairing(&mut server, "", false).await["type"], "refused");
    let key = expect_string(&try_pairing(&mut server, "unknown key", true).await["device_key"]);

    let known_device_request = server
        .build_pair_request(&server.remote.create_pairing_link(CONFIRMED_PAIRING))
        .header("device-key", &key);
    assert_eq!(NdjsonReader::from_request(known_device_request).await.next_message().await["type"], "paired");
    assert_eq!(server.list_devices().await.len(), 1);

    server.revoke_first_device().await;
    assert_eq!(try_pairing(&mut server, &key, false).await["type"], "refused");
}

#[tokio::test]
async fn confirmation_is_withdrawn_when_the_device_disconnects() {
    let mut server = TestServer::start().await;
    let waiting = NdjsonReader::from_request(
        server.build_pair_request(&server.remote.create_pairing_link(CONFIRMED_PAIRING)),
    )
    .await;
    let pairing = server.session.wait_for_pairing_question().await;
    drop(waiting);
    let expected = Request::Cancel { request: pairing.responder.request_id() };
    assert_eq!(server.session.wait_for_local_request(|_| true).await.request, expected);
    assert_eq!(server.list_devices().await, []);
}

#[tokio::test]
async fn a_device_is_a_remote_client_that_cannot_see_local_questions() {
    let mut server = TestServer::start().await;
    let (token, _) = server.pair_device().await;
    let id = &server.list_devices().await[0].id;
    assert_eq!(
        server.session.wait_for_announcement().await,
        format!("Paired Safari on iPhone. If that is not yours: `/remote revoke {id}`")
    );
    let question =
        json!({ "title": "Pair?", "body": "", "input": { "kind": "choice", "options": ["No", "Yes"] } });
    let event = json!({ "type": "question_asked", "id": 1, "question": question });
    server.session.publisher.publish_locally(serde_json::from_value(event).unwrap());
    server.session.publish_event(json!({ "type": "idle" }));
    assert_eq!(server.open_feed(&token, 0).await.next_message().await["event"]["type"], "idle");

    // The session refuses this answer because it comes from a `ClientKind::Remote` client.
    let answer = json!({ "type": "answer", "id": 1, "answer": { "kind": "chosen", "index": 1 } });
    assert_eq!(fetch_status(server.build_session_request(&token, "1", &answer)).await, 204);
    assert_eq!(server.session.take_device_requests(), json!([answer]));
}

#[tokio::test]
async fn a_version_1_device_list_still_identifies_its_devices() {
    let server = TestServer::start().await;
    let time = "2026-03-01T12:00:00Z";
    let device = json!({
        "id": "0a1b2c3d",
        "name": "Firefox on Android",
        "first_paired": time,
        "last_paired": time,
        "key_sha256": tenon_config::files::sha256_hex("stored key"),
    });
    let directory = server.paths.secrets().join("remote");
    fs::create_dir_all(&directory).unwrap();
    fs::write(directory.join("devices.json"), json!({ "version": 1, "devices": [device] }).to_string())
        .unwrap();

    let link = server.remote.create_pairing_link(CONFIRMED_PAIRING);
    let request = server.build_pair_request(&link).header("device-key", "stored key");
    assert_eq!(NdjsonReader::from_request(request).await.next_message().await["type"], "paired");
    assert_eq!(Vec::from_iter(server.list_devices().await.iter().map(|device| &device.id)), ["0a1b2c3d"]);
}
