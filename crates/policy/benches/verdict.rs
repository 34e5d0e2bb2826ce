//! Measures the time to compute a verdict against 1,000 rules, using this repository's files.
//! Run with `cargo bench --bench verdict`.

use std::{
    ffi::OsString,
    fs,
    hint::black_box,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use tenon_policy::{
    Decision, Effect, EvaluationContext, FileSystem, McpCall, Policy, PolicyPaths, Rule, SandboxAvailability,
};
use tenon_protocol::{Mode, SourceLocation};

const RUN_COUNT: usize = 501;

/// The real file system. With `follows_links` false it models a search, whose paths are already canonical.
struct RealFileSystem {
    follows_links: bool,
}

impl FileSystem for RealFileSystem {
    fn real_path(&self, path: &Path) -> PathBuf {
        let resolve = |ancestor: &Path| {
            Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?).components().collect())
        };
        path.ancestors().filter(|_| self.follows_links).find_map(resolve).unwrap_or_else(|| path.into())
    }

    fn list_directory(&self, directory: &Path) -> Option<Vec<OsString>> {
        Some(fs::read_dir(directory).ok()?.flatten().map(|entry| entry.file_name()).collect())
    }

    fn read_file(&self, file: &Path) -> Option<Vec<u8>> {
        fs::read(file).ok()
    }
}

/// Builds a policy with `rule_count` rules of mixed kinds: 60% allow, 20% ask and 20% deny.
fn build_policy(project: &Path, rule_count: usize) -> Policy {
    let home = project.with_file_name("home");
    let mut policy = Policy::new(PolicyPaths {
        config: home.join("config"),
        data: home.join("data"),
        cache: home.join("cache"),
        secrets: home.join("data/secrets"),
        home,
        cwd: project.into(),
        project: project.into(),
        protected: Vec::new(),
        readable: Vec::new(),
    });
    for index in 0..rule_count {
        let text = match index % 8 {
            0 | 1 => format!("shell(tool{index} run *)"),
            2 => format!("shell(cargo task{index} *)"),
            3 => format!("shell(git verb{index} --flag *)"),
            4 => format!("read(*.ext{index})"),
            5 => format!("edit(directory{index}/**)"),
            6 => format!("fetch(host{index}.example)"),
            _ => format!("mcp(server{index}__get_*)"),
        };
        let decision =
            [Decision::Allow, Decision::Allow, Decision::Allow, Decision::Ask, Decision::Deny][index % 5];
        policy.add_rule(
            decision,
            Rule::parse(&text).expect("a valid rule"),
            SourceLocation::from_line("settings.json", index),
        );
    }
    policy
}

fn report_timing<T>(name: &str, mut operation: impl FnMut() -> T) {
    let measure = |_| {
        let start = Instant::now();
        black_box(operation());
        start.elapsed()
    };
    let mut times: Vec<Duration> = (0..RUN_COUNT).map(measure).collect();
    let first = times[0];
    times.sort();
    println!(
        "{name:<52} first {first:>9.1?}   median {:>9.1?}   99th {:>9.1?}",
        times[RUN_COUNT / 2],
        times[RUN_COUNT * 99 / 100]
    );
}

fn main() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (large_policy, empty_policy) = (build_policy(project, 1000), build_policy(project, 0));
    let context = EvaluationContext {
        mode: Mode::Ask,
        sandbox: SandboxAvailability::Ready,
        file_system: &RealFileSystem { follows_links: true },
    };
    let file = project.join("src/lib.rs");
    let command = |line: &'static str| (line, "shell", Effect::Shell(line.into()));
    let call = McpCall {
        plugin: Some("kit".into()),
        server: "db".into(),
        tool: "run-query".into(),
        read_only: false,
        arguments: serde_json::json!({}),
    };
    for (name, tool, effect) in [
        command("git log --oneline | head"),
        command("cd src && cargo test 2>&1 | tail -20"),
        command("git push -f origin main"),
        command("wc -l src/*.rs > /tmp/count"),
        ("read", "read", Effect::Read(file.clone())),
        ("edit", "edit", Effect::Edit(file.clone())),
        ("fetch", "fetch", Effect::Fetch("https://docs.rs".parse().expect("a valid URL"))),
        ("MCP tool", "mcp__kit__run-query", Effect::Mcp(call)),
    ] {
        report_timing(name, || large_policy.evaluate_call(tool, &effect, &context));
    }
    let search_context =
        EvaluationContext { file_system: &RealFileSystem { follows_links: false }, ..context };
    let read_effect = Effect::Read(file);
    report_timing("a file that a search visits", || {
        large_policy.evaluate_call("grep", &read_effect, &search_context)
    });
    report_timing("a file that a search visits, with no rules", || {
        empty_policy.evaluate_call("grep", &read_effect, &search_context)
    });
    report_timing("parsing the rules and building the policy", || build_policy(project, 1000));
}
