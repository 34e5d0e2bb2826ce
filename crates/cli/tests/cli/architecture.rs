//! Checks the dependencies between crates against the layering in ARCHITECTURE.md.

use std::{fs, path::Path, sync::LazyLock};

/// The crates that any crate above them may use.
const BASE: &str = "protocol tools platform net config";

/// The workspace crates that each crate may depend on, where `BASE` stands for [`BASE`]. The binary crate
/// may depend on all of them.
const ALLOWED_DEPENDENCIES: &[(&str, &str)] = &[
    ("protocol", ""),
    ("platform", ""),
    ("net", "platform"),
    ("tools", "protocol"),
    ("config", "platform protocol net"),
    // These two perform no I/O.
    ("search", ""),
    ("policy", "protocol tools git-index"),
    ("git-index", ""),
    ("walk", "platform git-index"),
    ("exec", "BASE"),
    ("sandbox", "BASE exec"),
    ("script", "BASE exec"),
    ("plugins", "BASE"),
    ("mcp", "BASE exec"),
    ("model", "BASE exec"),
    ("workspace", "BASE exec mcp plugins policy script search"),
    ("runtime", "BASE workspace exec mcp plugins policy sandbox script walk"),
    ("agent", "BASE model runtime workspace plugins"),
    ("session", "BASE client agent runtime workspace model mcp plugins policy script"),
    ("serve", "BASE agent runtime"),
    // A front end sees a session through `client` alone.
    ("client", "BASE"),
    ("console", "BASE"),
    ("tui", "BASE client console walk"),
    ("headless", "BASE client console"),
    ("acp", "BASE client"),
    ("remote", "BASE client"),
    ("mock-model", ""),
    ("test-support", "BASE mock-model"),
];

#[test]
fn crates_depend_only_on_lower_layers() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let names = fs::read_dir(crates).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    for name in names.filter(|name| name != "cli") {
        let (_, allowed) = ALLOWED_DEPENDENCIES
            .iter()
            .find(|(crate_name, _)| *crate_name == name)
            .expect("each crate has a row");
        let manifest = fs::read_to_string(crates.join(&name).join("Cargo.toml")).unwrap();
        let non_dev_tables = manifest.split("\n[").filter(|table| !table.starts_with("dev-dependencies"));
        for line in non_dev_tables.flat_map(str::lines).filter_map(|line| line.strip_prefix("tenon-")) {
            let dependency = line.split(['.', ' ']).next().unwrap();
            assert!(
                allowed.replace("BASE", BASE).split(' ').any(|allowed_name| allowed_name == dependency),
                "{name} must not depend on {dependency}"
            );
        }
    }
}

/// The crates that may call the operating system directly.
const OS_SPECIFIC_CRATES: [&str; 2] = ["platform", "sandbox"];
const OS_LIBRARIES: [&str; 5] = ["rustix", "libc", "nix", "seccompiler", "windows-sys"];

/// Returns the lines of `source` that name an OS-specific module or compile for one OS only.
/// `cfg!` is allowed, because both of its branches compile on every system.
fn find_os_specific_lines(source: &str) -> Vec<&str> {
    static PATTERN: LazyLock<regex::Regex> = LazyLock::new(|| {
        regex::Regex::new(concat!(
        r"\b(rustix|libc|nix|unix|windows|windows_sys)::|\bos::(\{|fd|linux|macos)|::(unix|windows)\b",
        r"|\bUnix(Stream|Listener|Datagram)\b|\bcfg(_attr)?\(.*\b(target_os|target_family|unix|windows)\b",
    )).unwrap()
    });
    source.lines().filter(|line| !line.trim_start().starts_with("//") && PATTERN.is_match(line)).collect()
}

fn collect_os_specific_lines(directory: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            lines.extend(collect_os_specific_lines(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(&path).unwrap();
            lines.extend(
                find_os_specific_lines(&source).iter().map(|line| format!("{}: {line}", path.display())),
            );
        }
    }
    lines
}

#[test]
fn only_platform_and_sandbox_use_os_specific_apis() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    for directory in fs::read_dir(crates).unwrap().map(|entry| entry.unwrap().path()) {
        let manifest = fs::read_to_string(directory.join("Cargo.toml")).unwrap();
        let tables = manifest.split("\n[").filter(|table| !table.starts_with("dev-dependencies"));
        let keys = tables.flat_map(str::lines).flat_map(|line| line.split([' ', '=']).next());
        let libraries: Vec<_> =
            keys.flat_map(|key| key.split(['.', ']'])).filter(|name| OS_LIBRARIES.contains(name)).collect();
        let lines = collect_os_specific_lines(&directory.join("src"));
        if OS_SPECIFIC_CRATES.iter().any(|name| directory.ends_with(name)) {
            assert!(
                !libraries.is_empty() && !lines.is_empty(),
                "the scan missed the OS calls in {directory:?}"
            );
        } else {
            assert!(libraries.is_empty(), "{directory:?} must use tenon-platform instead of {libraries:?}");
            assert!(lines.is_empty(), "move these to tenon-platform:\n{}", lines.join("\n"));
        }
    }
}
