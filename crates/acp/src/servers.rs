//! Converts the MCP servers that are configured in the editor to Tenon's settings.

use agent_client_protocol::v1::schema::McpServer;
use tenon_config::{Remote, RemoteKind, Server, Stdio, Template, Transport};
use tenon_protocol::SourceLocation;

/// Converts an editor's MCP server entry. Returns `None` for a transport that Tenon did not advertise.
pub fn convert_server(server: McpServer) -> Option<Server> {
    let (name, url, headers, kind) = match server {
        McpServer::Http(server) => (server.name, server.url, server.headers, RemoteKind::Http),
        McpServer::Sse(server) => (server.name, server.url, server.headers, RemoteKind::Sse),
        McpServer::Stdio(server) => {
            let stdio = Stdio {
                command: Template::from_literal(server.command.to_string_lossy()),
                args: server.args.into_iter().map(Template::from_literal).collect(),
                env: server
                    .env
                    .into_iter()
                    .map(|variable| (variable.name, Template::from_literal(variable.value)))
                    .collect(),
                inherit_env: true,
                ..Stdio::default()
            };
            return Some(create_editor_server(server.name, Transport::Stdio(stdio)));
        }
        _ => return None,
    };
    let headers =
        headers.into_iter().map(|header| (header.name, Template::from_literal(header.value))).collect();
    let remote = Remote { url: Template::from_literal(url), headers, kind: Some(kind), ..Remote::default() };
    Some(create_editor_server(name, Transport::Remote(remote)))
}

fn create_editor_server(name: String, transport: Transport) -> Server {
    Server::new(name, SourceLocation::from_file("the editor's settings"), transport)
}
