//! Tests of the rules that "always allow" suggests.

use tenon_policy::{Decision, Effect};
use tenon_protocol::Mode;

use crate::{
    calls::{edit_effect, fetch_effect, mcp_effect, read_effect},
    commands::{Case, load_cases},
    fixture::{build_policy, evaluate_command, evaluate_effect, with_suggested_rules},
};

#[test]
fn suggested_rules_use_wildcards_only_for_safe_commands() {
    let command = |line: &str| Effect::Shell(line.into());
    let table: &[(Effect, &[&str])] = &[
        (command("cargo test -p a 2>&1 | tail"), &["shell(cargo test *)"]),
        (command("git add -A && git commit -m 'a b'"), &["shell(git add *)", "shell(git commit *)"]),
        (command("timeout 9 npm run build -- -w"), &["shell(npm run build *)"]),
        (command("uv run python -m pytest -x"), &["shell(uv run python -m pytest *)"]),
        (command("python3 tools/gen.py --all"), &["shell(python3 tools/gen.py *)"]),
        (
            command("RUSTFLAGS='-D warnings' cargo build -q"),
            &["shell('RUSTFLAGS=-D warnings' cargo build *)"],
        ),
        (command("git gc --prune=now"), &["shell(git gc --prune=now)"]),
        (command("git switch -f main"), &["shell(git switch -f main)"]),
        (command("docker rmi app"), &["shell(docker rmi app)"]),
        (command("kubectl drain node"), &["shell(kubectl drain node)"]),
        (command("terraform state rm x"), &["shell(terraform state rm x)"]),
        (command("npm unpublish x"), &["shell(npm unpublish x)"]),
        (command("npm run db:reset"), &["shell(npm run db:reset)"]),
        (command("make test deploy"), &["shell(make test deploy)"]),
        (command("./deploy.sh staging"), &["shell(./deploy.sh staging)"]),
        (command("python3 manage.py flush"), &["shell(python3 manage.py flush)"]),
        (command("cargo test delete_user"), &["shell(cargo test *)"]),
        (command("touch a"), &["shell(touch *)"]),
        (command("rm -rf logs"), &["shell(rm -rf logs)"]),
        (command("rm '*' /tmp/x"), &["shell(rm '*' /tmp/x)"]),
        (command("sudo make install"), &["shell(sudo make install)"]),
        (command("python -c \"print('a')\""), &[r"shell(python -c 'print('\''a'\'')')"]),
        (command("npx some-tool x"), &["shell(npx some-tool x)"]),
        (command("git push origin main"), &["shell(git push origin main)"]),
        (command("npm install left-pad"), &["shell(npm install left-pad)"]),
        (command("make test | tee /tmp/log"), &["shell(make test *)", "edit(/tmp/log)"]),
        (command("ls > /tmp/out"), &["edit(/tmp/out)"]),
        (command("cat $(ls docs)"), &["shell(cat $(ls docs))"]),
        (command("cat .env"), &[]),
        (command("make && echo x > .git/config"), &[]),
        (mcp_effect("other/drop"), &[]),
        (command("echo 'unclosed"), &[]),
        (read_effect("/etc/hosts"), &["read(/etc/hosts)"]),
        (read_effect("/usr/include/sys/stat.h"), &["read(/usr/include/sys/**)"]),
        (read_effect("../x.txt"), &["read(~/x.txt)"]),
        (edit_effect("src/[id].rs"), &["edit(./src/**)"]),
        (edit_effect("[id].rs"), &["edit(./[[]id[]].rs)"]),
        (edit_effect("guard.sh"), &[]),
        (fetch_effect("http://localhost:3000/a"), &["fetch(localhost:3000)"]),
        (mcp_effect("pg/drop"), &["mcp(pg__drop)"]),
        (mcp_effect("kit/pg/drop"), &["mcp(kit__pg__drop)"]),
        (mcp_effect("pg/*"), &[]),
    ];
    let policy = build_policy(&["ask mcp(other)"]);
    for (effect, expected_rules) in table {
        let verdict = evaluate_effect(&policy, Mode::Ask, effect);
        assert_eq!(verdict.decision, Decision::Ask, "{effect:?}");
        assert_eq!(verdict.suggested_rules, *expected_rules, "{effect:?}");
    }
}

#[test]
fn suggested_rules_allow_their_command_for_every_table_case() {
    let mut suggestion_count = 0;
    for Case { rules, line, .. } in load_cases() {
        let policy = build_policy(&rules);
        let verdict = evaluate_command(&policy, Mode::Ask, &line);
        if !verdict.suggested_rules.is_empty() {
            suggestion_count += 1;
            assert_eq!(
                evaluate_command(&with_suggested_rules(&policy, &verdict), Mode::Ask, &line).decision,
                Decision::Allow,
                "{line}"
            );
        }
    }
    assert!(suggestion_count > 150, "only {suggestion_count} commands have suggested rules");
}
