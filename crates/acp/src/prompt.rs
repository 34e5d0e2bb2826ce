//! Converts the content blocks of an ACP prompt to prompt text and attachments.

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use tenon_protocol::{Content, Request};
use url::Url;

/// Slash commands that would detach the session from the editor's thread, or that require a terminal.
pub const TERMINAL_ONLY_COMMANDS: [&str; 4] = ["clear", "resume", "exit", "remote"];

#[derive(Debug, thiserror::Error)]
pub enum PromptError {
    #[error("Tenon supports only text, image and resource content")]
    UnsupportedContent,
    #[error("{uri} is neither text nor an image, so it cannot be sent")]
    UnsupportedResource { uri: String },
    #[error("/{name} works only in the terminal; here the editor opens and closes threads")]
    TerminalOnlyCommand { name: String },
}

pub fn build_submit_request(blocks: Vec<ContentBlock>) -> Result<Request, PromptError> {
    let (mut text, mut attachments) = (String::new(), Vec::new());
    for block in blocks {
        let block_text = match block {
            ContentBlock::Text(block) => block.text,
            ContentBlock::ResourceLink(link) => format_mention(link.uri),
            ContentBlock::Image(image) => {
                attachments.push(Content::Image { media_type: image.mime_type, data: image.data });
                continue;
            }
            ContentBlock::Resource(embedded) => {
                let (uri, content) = convert_resource(embedded.resource)?;
                attachments.push(content);
                uri
            }
            _ => return Err(PromptError::UnsupportedContent),
        };
        if text.ends_with(|c: char| !c.is_whitespace()) && !block_text.starts_with(char::is_whitespace) {
            text.push(' ');
        }
        text.push_str(&block_text);
    }
    match text.split_whitespace().next().and_then(|word| word.strip_prefix('/')) {
        Some(name) if TERMINAL_ONLY_COMMANDS.contains(&name) => {
            Err(PromptError::TerminalOnlyCommand { name: name.into() })
        }
        _ => Ok(Request::Submit { text, attachments }),
    }
}

/// Converts a `file:` URI to `@"path"`, so that reading it passes the permission check. Keeps other URIs.
fn format_mention(uri: String) -> String {
    let path =
        Url::parse(&uri).ok().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
    let path = path.and_then(|path| path.into_os_string().into_string().ok());
    path.filter(|path| !path.contains(['"', '\n'])).map_or(uri, |path| format!("@\"{path}\""))
}

fn convert_resource(resource: EmbeddedResourceResource) -> Result<(String, Content), PromptError> {
    match resource {
        EmbeddedResourceResource::TextResourceContents(resource) => {
            let content = Content::from_text(format!("[{}]\n{}", resource.uri, resource.text));
            Ok((resource.uri, content))
        }
        EmbeddedResourceResource::BlobResourceContents(resource) => match resource.mime_type {
            Some(media_type) if media_type.starts_with("image/") => {
                Ok((resource.uri, Content::Image { media_type, data: resource.blob }))
            }
            _ => Err(PromptError::UnsupportedResource { uri: resource.uri }),
        },
        _ => Err(PromptError::UnsupportedContent),
    }
}
