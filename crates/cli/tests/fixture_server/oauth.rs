//! A strict OAuth authorization server: a refresh token is single-use, and reusing one revokes the
//! grant. The tool `set` requires the scope `write`.
//!
//! Injectable faults: `expire` invalidates the access token, `revoke` revokes the grant, `deny` rejects
//! the next login, and `unavailable` makes the token endpoint return 503 once.

use std::{thread, time::Duration};

use serde_json::json;

use crate::{get_option, has_flag, http::Request};

#[derive(Default)]
pub struct AuthServer {
    issued_count: u32,
    access_token: Option<String>,
    refresh_token: Option<String>,
    scope: String,
    pending_outages: u32,
    should_deny_login: bool,
}

impl AuthServer {
    pub fn inject_fault(&mut self, fault: &str) {
        match fault {
            "expire" => self.access_token = None,
            "revoke" => (self.access_token, self.refresh_token) = (None, None),
            "deny" => self.should_deny_login = true,
            "unavailable" => self.pending_outages += 1,
            _ => panic!("no such fault: {fault}"),
        }
    }

    /// Handles OAuth endpoints and rejects requests without a valid token. Returns `false` if `request` was
    /// not handled and should go to the MCP server.
    pub fn intercept_request(&mut self, request: &Request) -> bool {
        let bearer = request.get_header("authorization").strip_prefix("Bearer ");
        if get_option("--token").is_some_and(|token| bearer != Some(&token)) {
            request.send_response(401, "", format!("{bearer:?} is not the token"));
            return true;
        } else if !has_flag("--oauth") {
            return false;
        }
        let base = format!("http://{}", request.get_header("host"));
        let send_challenge = |status, params: &str| {
            let header =
                format!("www-authenticate: Bearer resource_metadata=\"{base}/resource\", {params}\r\n");
            request.send_response(status, &header, "");
        };
        match request.path.as_str() {
            "/resource" => {
                request.send_json(200, json!({ "resource": base, "authorization_servers": [base] }))
            }
            "/.well-known/oauth-protected-resource" => {
                request.send_response(307, "location: /resource\r\n", "")
            }
            "/.well-known/oauth-authorization-server" => {
                let mut metadata = json!({ "issuer": base, "code_challenge_methods_supported": ["S256"] });
                for name in ["authorization", "token", "registration", "revocation"] {
                    metadata[format!("{name}_endpoint")] = format!("{base}/{name}").into();
                }
                request.send_json(200, metadata);
            }
            "/registration" => {
                request.send_json(
                    201,
                    json!({ "client_id": "registered", "redirect_uris": request.json["redirect_uris"] }),
                );
            }
            "/authorization" => {
                self.scope = request.get_field("scope").into();
                let result_param = if std::mem::take(&mut self.should_deny_login) {
                    "error=access_denied"
                } else {
                    "code=granted"
                };
                let (redirect_uri, state) = (request.get_field("redirect_uri"), request.get_field("state"));
                request.send_response(
                    302,
                    &format!("location: {redirect_uri}?{result_param}&state={state}\r\n"),
                    "",
                );
            }
            "/token" => self.handle_token_request(request),
            "/revocation" => {
                self.inject_fault("revoke");
                request.send_response(200, "", "");
            }
            path if path.contains("well-known") => request.send_response(404, "", ""),
            _ if bearer.is_none() || bearer != self.access_token.as_deref() => {
                send_challenge(401, "scope=\"read\"")
            }
            _ if request.json["params"]["name"] == "set" && !self.scope.contains("write") => {
                send_challenge(403, "error=\"insufficient_scope\", scope=\"write\"");
            }
            _ => return false,
        }
        true
    }

    fn handle_token_request(&mut self, request: &Request) {
        if self.pending_outages > 0 {
            self.pending_outages -= 1;
            return request.send_response(503, "", "");
        }
        if request.get_field("grant_type") == "refresh_token" {
            // Delay long enough that concurrent, unsynchronized refreshes overlap.
            thread::sleep(Duration::from_millis(100));
            if self.refresh_token.as_deref() != Some(request.get_field("refresh_token")) {
                self.inject_fault("revoke");
                return request.send_json(400, json!({ "error": "invalid_grant" }));
            }
        }
        self.issued_count += 1;
        self.access_token = Some(format!("planted-access-{}", self.issued_count));
        self.refresh_token = Some(format!("planted-refresh-{}", self.issued_count));

        let tokens = json!({
            "access_token": self.access_token, "refresh_token": self.refresh_token, "token_type": "Bearer", "expires_in": 3600,
        });
        request.send_json(200, tokens);
    }
}
