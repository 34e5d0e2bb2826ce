//! Loads the user's and the project's `settings.json`, and generates its JSON Schema.

use std::{cell::LazyCell, collections::BTreeMap, path::Path, time::Duration};

use serde_json::{Value, json};
use tenon_protocol::{Diagnostic, Mode};

use crate::{
    Extensions, ListenConfig, Provider, did_you_mean,
    json::{self, Node},
    keys::{self, Choice, KeyVisitor, Seconds, Setting},
};

/// An unknown key that resembles one of these is treated as a misspelled guard.
const GUARD_KEYS: [&str; 5] = ["permissions", "hooks", "deny", "ask", "beforeTool"];

/// The settings that only the user's file may set, never a project's.
#[derive(Debug, Clone)]
pub struct Settings {
    /// `PROVIDER/MODEL`.
    pub model: Option<String>,
    pub mode: Mode,
    /// The built-in providers and the user's.
    pub providers: BTreeMap<String, Provider>,
    /// API key environment variables that are passed to commands and hooks instead of being removed.
    pub pass_env: Vec<String>,
    /// How long a scale-to-zero endpoint is kept running after the last activity. `None` is `"off"`.
    pub keep_awake: Option<Duration>,
    pub full_screen: bool,
    pub notifications: bool,
    /// How long a script may compute. `None` selects the default.
    pub script_timeout: Option<Duration>,
    /// Whether `/remote` is suggested during an endpoint's cold start.
    pub remote_offer: bool,
    /// Whether pairing a new device requires approval at the terminal in addition to the pairing link.
    pub remote_pairing_requires_approval: bool,
    pub remote_listen: ListenConfig,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: None,
            mode: Mode::default(),
            providers: Provider::built_in().map(|provider| (provider.name.clone(), provider)).collect(),
            pass_env: Vec::new(),
            keep_awake: Some(Duration::from_mins(15)),
            full_screen: true,
            notifications: true,
            script_timeout: None,
            remote_offer: true,
            remote_pairing_requires_approval: false,
            remote_listen: ListenConfig::default(),
        }
    }
}

impl Settings {
    /// Returns the names of the environment variables that hold model providers' API keys.
    pub fn api_key_variables(&self) -> Vec<String> {
        let providers: Vec<_> = Provider::built_in().chain(self.providers.values().cloned()).collect();
        providers
            .iter()
            .flat_map(Provider::api_key_variables)
            .chain(["GOOGLE_API_KEY"])
            .map(Into::into)
            .collect()
    }

    fn declare_keys(&mut self, keys: &mut KeyVisitor, diagnostics: &mut Vec<Diagnostic>) {
        keys.add_key("model", "The model to use, as PROVIDER/MODEL.", |ModelId(id)| self.model = Some(id));
        let providers_schema = || keys::map_schema(Provider::json_schema());
        keys.add_custom("providers", "Model providers, by name.", providers_schema, |entry| {
            for entry in entry.entries()? {
                // An invalid entry must not fall back to the built-in provider of the same name.
                self.providers.remove(&entry.key);
                match Provider::parse(entry, diagnostics) {
                    Ok(provider) => _ = self.providers.insert(entry.key.clone(), provider),
                    Err(diagnostic) => diagnostics.push(diagnostic),
                }
            }
            Ok(())
        });
        keys.add_key("mode", "What runs without asking.", |mode| self.mode = mode);
        keys.add_key("passEnv", "API key variables that commands and hooks get.", |names: Vec<String>| {
            self.pass_env.extend(names)
        });
        keys.add_key("keepAwake", "How long an idle endpoint is kept up.", |KeepAwake(duration)| {
            self.keep_awake = duration
        });
        keys.add_key("fullScreen", "False gives the classic view.", |enabled| self.full_screen = enabled);
        keys.add_key("notifications", "Whether a slow cold start ends with a bell.", |enabled| {
            self.notifications = enabled
        });
        keys.add_key("scriptTimeout", "Seconds that a script may compute.", |Seconds::<3600>(duration)| {
            self.script_timeout = Some(duration)
        });
        keys.add_key("remoteOffer", "Whether /remote is offered during a cold start.", |enabled| {
            self.remote_offer = enabled
        });
        keys.add_custom(
            "remotePairing",
            "Whether a new device needs approval.",
            PairingMode::json_schema,
            |entry| {
                let pairing = PairingMode::read(entry);
                // Fail closed: a misspelled "ask" must not pair devices without approval.
                self.remote_pairing_requires_approval = !matches!(pairing, Ok(PairingMode::Auto));
                pairing.map(drop)
            },
        );
        keys.add_key("remoteListen", "Where remote control is served.", |listen| self.remote_listen = listen);
    }
}

impl Choice for Mode {
    fn named_variants() -> Vec<(&'static str, Self)> {
        Mode::ALL.map(|mode| (mode.name(), mode)).into()
    }
}

#[derive(Clone, Copy)]
enum PairingMode {
    Auto,
    Ask,
}

impl Choice for PairingMode {
    fn named_variants() -> Vec<(&'static str, Self)> {
        vec![("auto", Self::Auto), ("ask", Self::Ask)]
    }
}

struct ModelId(String);

impl Setting for ModelId {
    fn read(node: &Node) -> Result<Self, Diagnostic> {
        match node.as_str()? {
            id if id.contains('/') => Ok(Self(id.into())),
            _ => Err(node.type_mismatch("a provider and a model", r#""ollama/qwen3-coder""#)),
        }
    }

    fn json_schema() -> Value {
        json!({ "type": "string", "pattern": "/" })
    }
}

struct KeepAwake(Option<Duration>);

impl Setting for KeepAwake {
    fn read(node: &Node) -> Result<Self, Diagnostic> {
        let text = node.as_str().unwrap_or_default();
        let parse_minutes = |unit, minutes_per_unit: f64| {
            Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * minutes_per_unit)
        };
        match parse_minutes('m', 1.0).or_else(|| parse_minutes('h', 60.0)) {
            Some(minutes @ 1.0..=480.0) => Ok(Self(Some(Duration::from_secs_f64(minutes * 60.0)))),
            None if text == "off" => Ok(Self(None)),
            _ => Err(node.type_mismatch(r#"a time from "1m" to "8h", or "off","#, r#""15m""#)),
        }
    }

    fn json_schema() -> Value {
        json!({ "type": "string", "pattern": "^([0-9.]+[mh]|off)$" })
    }
}

/// Returns the JSON Schema of `settings.json`, for editors.
pub fn settings_schema() -> Value {
    let mut schema = keys::build_object_schema(|keys| {
        Extensions::default().declare_keys(keys);
        Settings::default().declare_keys(keys, &mut Vec::new());
    });
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "Tenon's settings".into();
    schema["allowTrailingCommas"] = true.into();
    schema
}

pub fn load_user(file: &Path) -> (Settings, Extensions) {
    let mut settings = Settings::default();
    let extensions = load_file(file, |entry, diagnostics| {
        keys::read_entry(entry, |keys| settings.declare_keys(keys, diagnostics))
    });
    (settings, extensions)
}

/// Loads a project's settings, whether or not the project is trusted. User-only keys are rejected,
/// because they would let a project redirect the user's prompts or widen its own permissions.
pub fn load_project(file: &Path) -> Extensions {
    load_file(file, |entry, _| {
        if keys::read_entry(entry, |keys| Settings::default().declare_keys(keys, &mut Vec::new()))
            == Ok(false)
        {
            return Ok(false);
        }
        let message = format!("`{}` is ignored, because a project cannot set it", entry.key);
        Err(entry.to_diagnostic(message, "move it to your own settings.json"))
    })
}

fn load_file(
    file: &Path,
    mut read_user_key: impl FnMut(&Node, &mut Vec<Diagnostic>) -> Result<bool, Diagnostic>,
) -> Extensions {
    let mut extensions = Extensions::default();
    let (root, schema) = (json::read_file(file), LazyCell::new(settings_schema));
    let entries = match &root {
        Ok(root) => root.as_ref().map_or(Ok(&[][..]), Node::entries),
        Err(diagnostic) => Err(diagnostic.clone()),
    };
    for entry in
        entries.map_err(|diagnostic| extensions.report_diagnostic(diagnostic, true)).unwrap_or_default()
    {
        let is_known = keys::read_entry(entry, |keys| extensions.declare_keys(keys))
            .and_then(|is_shared| Ok(is_shared || read_user_key(entry, &mut extensions.diagnostics)?));
        match is_known {
            Ok(true) => {}
            Ok(false) => {
                let contains_guard = GUARD_KEYS.iter().any(|key| entry.get(key).is_some());
                let affects_guard = contains_guard
                    || entry.has_prohibiting_key()
                    || did_you_mean(&entry.key, GUARD_KEYS).is_some();
                extensions.report_diagnostic(keys::unknown_key_diagnostic(entry, &schema), affects_guard);
            }
            Err(diagnostic) => extensions.report_diagnostic(diagnostic, false),
        }
    }
    extensions
}
