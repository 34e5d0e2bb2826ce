//! OAuth login to remote servers, token refresh and logout.

use std::{fs, iter, net::TcpListener, os::unix::fs::PermissionsExt, path::PathBuf};

use serde_json::{Value, json};
use tenon_test_support::{Api, Process, Step, TestEnvironment, assert_contains_all};

use crate::{
    environment::{TENON_BINARY, create_environment, fixture_server_path},
    remote::{RemoteServer, fetch_redirect_url},
};

const CALL_GET_ARGS: &[&str] = &["tools", "call", "mcp__s__get"];
const LOGIN_ARGS: &[&str] = &["plugins", "login", "s"];

/// Sets `BROWSER` to a program that follows redirects, so that each login completes without input.
pub fn use_browser(env: &mut TestEnvironment) {
    let browser = env.home.with_file_name("browser");
    std::os::unix::fs::symlink(fixture_server_path(), &browser).unwrap();
    env.set_env("BROWSER", &format!("{} --browse", browser.display()));
}

fn setup_logged_out() -> (TestEnvironment, RemoteServer) {
    let mut env = create_environment();
    use_browser(&mut env);
    let remote = RemoteServer::start(&env, "s", &["--oauth"]);
    (env, remote)
}

fn setup_logged_in() -> (TestEnvironment, RemoteServer) {
    let (env, remote) = setup_logged_out();
    env.run(LOGIN_ARGS).assert_exit_code(0);
    (env, remote)
}

fn token_file(env: &TestEnvironment) -> PathBuf {
    let files = fs::read_dir(env.resolve_path("~/.local/share/tenon/secrets/mcp-oauth")).unwrap();
    files.map(|file| file.unwrap().path()).find(|path| path.extension().unwrap() == "json").unwrap()
}

/// Moves the stored token's refresh time back by one hour, so that a refresh is due.
fn backdate_token(env: &TestEnvironment) {
    let mut stored: Value = serde_json::from_slice(&fs::read(token_file(env)).unwrap()).unwrap();
    let renew_at = &mut stored["grant"]["tokens"]["renew_at"];
    *renew_at = json!(renew_at.as_i64().unwrap() - 3600);
    fs::write(token_file(env), stored.to_string()).unwrap();
}

fn count_refreshes(remote: &RemoteServer) -> usize {
    remote.count_requests("/fields/grant_type", "refresh_token")
}

#[test]
fn login_persists_until_logout_and_only_login_opens_browser() {
    let (env, remote) = setup_logged_out();
    assert_contains_all(
        &env.run(CALL_GET_ARGS).assert_exit_code(1).stderr,
        &["needs a login", "tenon plugins login s"],
    );
    let (_, [search_result]) = env.run_tool_calls(&[], [("search_tools", json!({ "query": "echo" }))]);
    assert_contains_all(&search_result, &["needs a login"]);
    assert_eq!(
        (env.get_server_status(&[])["state"].as_str(), remote.count_requests("/path", "/authorization")),
        (Some("needs_login"), 0)
    );
    assert_eq!(env.run(&["plugins", "login"]).stdout, "s  not logged in\n");

    assert_contains_all(&env.run(LOGIN_ARGS).assert_exit_code(0).stderr, &["Logged in to s.", "12 tools"]);
    assert_eq!(env.run(&["plugins", "login"]).stdout, "s  logged in\n");
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&token_file(&env)), mode(token_file(&env).parent().unwrap())), (0o600, 0o700));
    assert_eq!(env.run_tool_calls(&[], [("mcp__s__echo", json!({ "text": "hi" }))]).1, ["hi"]);

    env.run(&["plugins", "logout", "s"]).assert_exit_code(0);
    assert_eq!(remote.count_requests("/fields/token", "planted-refresh-1"), 1);
    assert!(!fs::read_to_string(token_file(&env)).unwrap().contains("planted"));
    assert_eq!(env.run(&["tools", "list", "--json"]).json()["tools"], json!([]));
}

#[test]
fn mcp_command_supports_login_and_logout() {
    let (env, _remote) = setup_logged_out();
    env.run(&["mcp", "login", "s"]).assert_exit_code(0);
    env.run(CALL_GET_ARGS).assert_exit_code(0);
    env.run(&["mcp", "logout", "s"]).assert_exit_code(0);
    assert_contains_all(&env.run(CALL_GET_ARGS).assert_exit_code(1).stderr, &["needs a login"]);
}

#[test]
fn five_processes_with_one_expired_token_refresh_once() {
    for is_expiry_known in [true, false] {
        let (env, remote) = setup_logged_in();
        remote.inject_fault("expire");
        if is_expiry_known {
            backdate_token(&env);
        }
        [(); 5]
            .map(|()| env.spawn(CALL_GET_ARGS))
            .into_iter()
            .for_each(|child| _ = child.wait_for_output().assert_exit_code(0));
        env.run(CALL_GET_ARGS).assert_exit_code(0);
        assert_eq!(count_refreshes(&remote), 1);
    }
}

#[test]
fn eight_concurrent_calls_after_expiry_refresh_once() {
    let (env, remote) = setup_logged_in();
    let script = format!(
        "await tools.s.get(); {} return (await Promise.all([...'abcdefgh'].map((text) => tools.s.echo({{ text }})))).join('')",
        remote.build_fault_script("expire"),
    );
    assert_eq!(env.run_script(&script).assert_exit_code(0).stdout, "abcdefgh\n");
    assert_eq!(count_refreshes(&remote), 1);
}

#[test]
fn token_is_refreshed_before_expiry_with_rotated_refresh_token() {
    let (env, remote) = setup_logged_in();
    for count in 1..=2 {
        backdate_token(&env);
        env.run(CALL_GET_ARGS).assert_exit_code(0);
        assert_eq!(remote.count_requests("/fields/refresh_token", &format!("planted-refresh-{count}")), 1);
    }
}

#[test]
fn only_definitive_rejection_deletes_login() {
    let (env, remote) = setup_logged_in();
    ["expire", "unavailable"].iter().for_each(|fault| remote.inject_fault(fault));
    env.run(CALL_GET_ARGS).assert_exit_code(0);
    assert_eq!(count_refreshes(&remote), 2);

    ["expire", "unavailable", "unavailable", "unavailable", "unavailable"]
        .iter()
        .for_each(|fault| remote.inject_fault(fault));
    assert_contains_all(&env.run(CALL_GET_ARGS).assert_exit_code(1).stderr, &["503", "the login is kept"]);
    env.run(CALL_GET_ARGS).assert_exit_code(0);

    remote.inject_fault("revoke");
    assert_contains_all(&env.run(CALL_GET_ARGS).assert_exit_code(1).stderr, &["needs a login"]);
    assert_eq!(env.run(&["plugins", "login"]).stdout, "s  not logged in\n");
}

#[test]
fn pasted_redirect_url_is_accepted_only_with_matching_state() {
    let env = create_environment();
    let remote = RemoteServer::start(&env, "s", &["--oauth"]);
    let mut login = Process::spawn_with_stdin(&mut env.build_command(LOGIN_ARGS));
    let url = iter::from_fn(|| login.read_stderr_line()).find(|line| line.contains("http://")).unwrap();
    let redirect_url = fetch_redirect_url(url.trim());
    let forged = redirect_url.replace("code=granted&state=", "code=forged&state=x");
    fetch_redirect_url(&forged);
    login.write_stdin(format!("{forged}\n {redirect_url}\r\n"));

    assert_contains_all(
        &login.wait_for_output().assert_exit_code(0).stderr,
        &["not from this login", "Logged in"],
    );
    assert_eq!(
        [remote.count_requests("/fields/code", "forged"), remote.count_requests("/fields/code", "granted")],
        [0, 1]
    );
}

#[test]
fn denied_login_preserves_previous_login() {
    let (env, remote) = setup_logged_in();
    remote.inject_fault("deny");
    assert_contains_all(&env.run(LOGIN_ARGS).assert_exit_code(1).stderr, &["access_denied"]);
    env.run(CALL_GET_ARGS).assert_exit_code(0);
}

#[test]
fn insufficient_scope_error_adds_scope_to_next_login() {
    let call_set_args = ["tools", "call", "mcp__s__set", r#"{"value": 1}"#];
    let (env, remote) = setup_logged_in();
    assert_contains_all(
        &env.run(&call_set_args).assert_exit_code(1).stderr,
        &["additional scopes (write)", "tenon plugins login s"],
    );
    env.run(CALL_GET_ARGS).assert_exit_code(0);
    env.run(LOGIN_ARGS).assert_exit_code(0);
    env.run(&call_set_args).assert_exit_code(0);
    assert_eq!(remote.count_requests("/fields/scope", "read write"), 1);

    let (env, remote) = setup_logged_out();
    env.run(&[&call_set_args[..], &["--login"]].concat()).assert_exit_code(0);
    assert_eq!(
        [
            remote.count_requests("/fields/scope", "read"),
            remote.count_requests("/fields/scope", "read write")
        ],
        [1, 1]
    );
}

#[test]
fn configured_client_uses_its_port_secret_and_scopes() {
    let (mut env, remote) = setup_logged_out();
    env.set_env("SECRET", "s&cret");
    let port_listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = port_listener.local_addr().unwrap().port();
    let oauth =
        json!({ "clientId": "mine", "clientSecret": "${SECRET}", "callbackPort": port, "scopes": ["admin"] });
    env.configure_server("s", json!({ "oauth": oauth }));
    assert_contains_all(
        &env.run(LOGIN_ARGS).assert_exit_code(1).stderr,
        &["cannot listen", "oauth.callbackPort"],
    );
    drop(port_listener);

    env.run(LOGIN_ARGS).assert_exit_code(0);
    remote.inject_fault("expire");
    env.run(CALL_GET_ARGS).assert_exit_code(0);
    assert_eq!(
        remote.count_requests("/fields/redirect_uri", &format!("http://localhost:{port}/callback")),
        2
    );
    // Base64 of `mine:s%26cret`, sent once for the code exchange and once for the refresh.
    assert_eq!(remote.count_requests("/headers/authorization", "Basic bWluZTpzJTI2Y3JldA=="), 2);
    assert_eq!(
        [remote.count_requests("/path", "/registration"), remote.count_requests("/fields/scope", "admin")],
        [0, 1]
    );
}

#[test]
fn tokens_and_headers_are_sent_only_to_their_server() {
    let (env, remote) = setup_logged_out();
    env.configure_server(
        "s",
        json!({ "url": remote.build_url("/mcp?key=query-secret"), "headers": { "X-Team": "blue" } }),
    );
    assert!(!env.run(LOGIN_ARGS).assert_exit_code(0).stderr.contains("query-secret"));
    for request in remote.requests().iter().filter(|request| request["path"] != "/mcp") {
        assert!(
            request["headers"]["x-team"].is_null() && !request.to_string().contains("query-secret"),
            "{request}"
        );
    }
    let other_remote = RemoteServer::start(&env, "moved", &["--oauth"]);
    env.configure_server("s", json!({ "url": other_remote.build_url("/mcp") }));
    env.run(CALL_GET_ARGS).assert_exit_code(1);
    assert!(other_remote.count_requests("/path", "/mcp") > 0);
    assert!(!json!(other_remote.requests()).to_string().contains("planted"));
}

#[test]
fn login_adds_tools_to_running_session_without_changing_prompt_prefix() {
    let (env, _remote) = setup_logged_out();
    let search = || Step::call_tool("search_tools", json!({ "query": "echo" }));
    let plugins_command = |action| {
        Step::call_tool("shell", json!({ "command": format!("'{}' plugins {action} s", TENON_BINARY) }))
    };
    let echo = Step::call_tool("mcp__s__echo", json!({ "text": "hi" }));
    let model = env.start_model(
        Api::Chat,
        [
            search(),
            plugins_command("login"),
            search(),
            echo,
            plugins_command("logout"),
            search(),
            Step::reply_text("done"),
        ],
    );
    env.run(&["-p", "go", "--mode", "full"]).assert_exit_code(0);

    let results = model.last_tool_results();
    assert_contains_all(&results[0], &["needs a login"]);
    assert_contains_all(&results[2], &["mcp__s__echo"]);
    assert_eq!(results[3], "hi");
    assert!(results[5].contains("needs a login") && !results[5].contains("mcp__s__echo"), "{}", results[5]);
    model.assert_requests_are_append_only();
}

#[test]
fn login_requires_remote_server_without_authorization_header() {
    let env = create_environment();
    env.add_fixture_server("local", &[]);
    env.configure_server(
        "keyed",
        json!({ "url": "https://mcp.example", "headers": { "authorization": "Bearer x" } }),
    );
    assert_eq!(env.run(&["plugins", "login"]).assert_exit_code(0).stdout, "");
    for (name, cause) in
        [("local", "local program"), ("keyed", "own `Authorization`"), ("keyd", "did you mean `keyed`")]
    {
        assert_contains_all(&env.run(&["plugins", "login", name]).assert_exit_code(1).stderr, &[cause]);
    }
}
