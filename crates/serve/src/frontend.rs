//! Forwards approval requests and upstream servers' elicitations to the client as elicitation requests.

use futures::future::BoxFuture;
use rmcp::model::{ElicitRequest, ElicitResult, ElicitationAction, ElicitationCapability};
use serde_json::{Value, json};
use tenon_protocol::{
    ApprovalDecision, ApprovalRequest, Elicitation, ElicitationAnswer, Event, ToolOutput,
    escape_control_chars,
};
use tenon_runtime::Frontend;
use tokio::sync::{mpsc, oneshot};

use crate::token;

/// An event that a running call sends to the client.
pub enum CallEvent {
    Progress(String),
    Question(Box<ElicitRequest>, oneshot::Sender<ElicitResult>),
    Finished(ToolOutput),
}

/// The front end of one served call, which forwards events and questions to the MCP client.
pub struct ClientFrontend {
    pub events: mpsc::UnboundedSender<CallEvent>,
    pub elicitation: Option<ElicitationCapability>,
    pub report_warning: fn(&str),
}

impl ClientFrontend {
    /// Returns the client's answer, or `None` if it does not support this elicitation mode or fails.
    async fn ask_client(&self, mut params: Value) -> Option<ElicitResult> {
        let capability = self.elicitation.as_ref()?;
        let is_supported =
            if params["mode"] == "url" { capability.supports_url() } else { capability.supports_form() };
        tenon_protocol::round_to_doubles(&mut params);
        let params = serde_json::from_value(is_supported.then_some(params)?).inspect_err(|error| {
            (self.report_warning)(&format!("cannot forward a server's elicitation: {error}"))
        });
        let (sender, receiver) = oneshot::channel();
        self.events.send(CallEvent::Question(Box::new(ElicitRequest::new(params.ok()?)), sender)).ok()?;
        receiver.await.ok()
    }
}

impl Frontend for ClientFrontend {
    fn emit_event(&self, event: Event) {
        match event {
            Event::CallProgress { text, .. } => _ = self.events.send(CallEvent::Progress(text)),
            Event::Warning { text } => (self.report_warning)(&text),
            _ => {}
        }
    }

    fn request_approval(&self, approval: ApprovalRequest) -> BoxFuture<'_, ApprovalDecision> {
        Box::pin(async move {
            let scopes = list_approval_scopes(&approval);
            let Some(result) = self.ask_client(build_approval_form(&approval, &scopes)).await else {
                return ApprovalDecision::NonInteractive;
            };
            let content = result.content.unwrap_or_default();
            let selected_scope =
                scopes.into_iter().find(|scope| content["allow"].is_null() || content["allow"] == scope.name);
            match selected_scope {
                Some(scope) if result.action == ElicitationAction::Accept => scope.decision,
                _ => ApprovalDecision::Deny { reason: String::new() },
            }
        })
    }

    fn request_elicitation(&self, question: Elicitation) -> BoxFuture<'_, ElicitationAnswer> {
        // The client is connected only to Tenon, so the message must name the upstream server.
        let add_server_name = |server, message| format!("The server {server} asks: {message}");
        let params = match question {
            Elicitation::Form { server, message, schema } => {
                build_form_params(add_server_name(server, message), schema)
            }
            Elicitation::Url { server, message, url } => {
                json!({ "mode": "url", "message": add_server_name(server, message), "url": url, "elicitationId": token::generate_token() })
            }
        };
        Box::pin(async {
            match self.ask_client(params).await.map(|result| (result.action, result.content)) {
                Some((ElicitationAction::Accept, content)) => {
                    ElicitationAnswer::Accept { content: content.unwrap_or_default() }
                }
                Some((ElicitationAction::Decline, _)) => ElicitationAnswer::Decline,
                _ => ElicitationAnswer::Cancel,
            }
        })
    }
}

/// An option in the approval form, which sets the calls that the approval applies to.
struct ApprovalScope {
    name: &'static str,
    description: String,
    decision: ApprovalDecision,
}

/// Returns the available scopes, narrowest first. The first is the default for an "accept" without content.
fn list_approval_scopes(ApprovalRequest { in_script, rules, .. }: &ApprovalRequest) -> Vec<ApprovalScope> {
    let mut scopes = vec![ApprovalScope {
        name: "once",
        description: "this call".into(),
        decision: ApprovalDecision::Once,
    }];
    if *in_script {
        let description = "this tool, for the rest of the script".into();
        scopes.push(ApprovalScope { name: "script", description, decision: ApprovalDecision::ForScript });
    }
    if !rules.is_empty() {
        let description = format!("save the rule {}", rules.join(" and "));
        scopes.push(ApprovalScope {
            name: "always",
            description,
            decision: ApprovalDecision::Always { rules: rules.clone() },
        });
    }
    scopes
}

fn build_approval_form(
    ApprovalRequest { tool, input, reason, .. }: &ApprovalRequest,
    scopes: &[ApprovalScope],
) -> Value {
    let descriptions =
        Vec::from_iter(scopes.iter().map(|scope| format!("{}: {}", scope.name, scope.description)));
    let allow = json!({
        "type": "string",
        "title": "Allow",
        "description": escape_control_chars(&descriptions.join("; ")),
        "enum": Vec::from_iter(scopes.iter().map(|scope| scope.name)),
        "default": scopes[0].name,
    });
    let message = format!("Allow {tool}? Tenon asks because {reason}.\n\n{input:#}");
    build_form_params(message, json!({ "type": "object", "properties": { "allow": allow } }))
}

fn build_form_params(message: String, schema: Value) -> Value {
    json!({ "mode": "form", "message": escape_control_chars(&message), "requestedSchema": schema })
}
