//! Default token limits by model name, used when the settings specify none.

use tenon_config::Provider;

/// Pairs of model name prefix and maximum input tokens. The first match wins.
const CONTEXT_TOKENS_BY_PREFIX: &[(&str, u64)] = &[
    ("claude", 200_000),
    ("gemini", 1_048_576),
    ("gpt-4.1", 1_047_576),
    ("gpt-5-chat", 128_000),
    ("gpt-5", 272_000),
    ("o3", 200_000),
    ("o4", 200_000),
];
const DEFAULT_CONTEXT_TOKENS: u64 = 128_000;
/// Providers that load a model with a much smaller context window than it was trained with.
const DESKTOP_PROVIDERS: &[&str] = &["ollama", "lmstudio"];
const DESKTOP_CONTEXT_TOKENS: u64 = 32_768;

const OUTPUT_TOKENS_BY_PREFIX: &[(&str, u64)] =
    &[("claude-3-7", 32_000), ("claude-3-5", 8_192), ("claude-3", 4_096), ("claude", 32_000)];
const DEFAULT_OUTPUT_TOKENS: u64 = 8_192;

fn find_token_limit(table: &[(&str, u64)], model: &str) -> Option<u64> {
    let name = model.rsplit('/').next()?;
    table.iter().find(|(prefix, _)| name.starts_with(prefix)).map(|&(_, tokens)| tokens)
}

pub fn get_context_window(provider: &Provider, model: &str) -> u64 {
    let is_desktop_provider =
        provider.runs_llama_server || DESKTOP_PROVIDERS.contains(&provider.name.as_str());
    provider
        .context_window
        .or(is_desktop_provider.then_some(DESKTOP_CONTEXT_TOKENS))
        .or_else(|| find_token_limit(CONTEXT_TOKENS_BY_PREFIX, model))
        .unwrap_or(DEFAULT_CONTEXT_TOKENS)
}

/// Returns the output token limit for an API that requires one. Other APIs apply the model's default.
pub fn get_max_output_tokens(provider: &Provider, model: &str) -> u64 {
    let default_limit = find_token_limit(OUTPUT_TOKENS_BY_PREFIX, model).unwrap_or(DEFAULT_OUTPUT_TOKENS);
    provider.max_output_tokens.unwrap_or(default_limit.min(get_context_window(provider, model).div_ceil(4)))
}
