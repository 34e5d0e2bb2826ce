//! The environment of shell commands and hooks.

use tenon_config::Settings;
use tenon_exec::Environment;

/// Environment variables that stop commands from prompting for input or emitting terminal escape sequences.
const NON_INTERACTIVE_ENV: [(&str, &str); 9] = [
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_PAGER", "cat"),
    ("PAGER", "cat"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
];

/// Returns this process's environment without the API key variables that `passEnv` does not list.
pub fn build_command_environment(settings: &Settings) -> Environment {
    let mut withheld_variables = settings.api_key_variables();
    withheld_variables.retain(|name| !settings.pass_env.contains(name));
    let mut environment = Environment::inherit_except(&withheld_variables);
    for (name, value) in NON_INTERACTIVE_ENV {
        environment.set(name, value);
    }
    environment
}
