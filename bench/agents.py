"""The configuration, command line and tool call format of each benchmarked agent."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from common import (
    API_KEY,
    APPROVAL_COMMAND,
    MODEL_URL,
    PEERS_ROOT,
    PROMPT,
    SERVER_NAME,
    TENON,
    TOOL_NAME,
)
from fake_model import Call, Json, Step


@dataclass(frozen=True)
class LaunchContext:
    home: Path
    working_directory: Path
    servers: dict[str, list[str]]  # MCP server name -> command line
    interactive: bool  # if true, configure the agent to ask before running commands


@dataclass(frozen=True)
class LaunchConfig:
    argv: list[str]
    env: dict[str, str]
    files: dict[str, str | Json]  # relative to HOME


@dataclass(frozen=True)
class CodeMode:
    """A `Peer.build_mcp_call` for agents whose model calls MCP tools by writing JavaScript."""

    build_script_call: Callable[[str], Call]  # body of an async function -> tool call
    function_template: str  # how scripts name a tool, with {server} and {tool} placeholders

    def __call__(self, server: str, tool: str, args: Json) -> Call:
        function = self.function_template.format(server=server, tool=tool)
        return self.build_script_call(f"return await {function}({json.dumps(args)});")


@dataclass(frozen=True)
class Peer:
    package: Path  # the path that the `size` scenario measures
    configure: Callable[[LaunchContext], LaunchConfig]
    build_shell_call: Callable[[str], Call]  # command -> tool call
    build_mcp_call: Callable[[str, str, Json], Call]  # server, tool, arguments -> tool call
    ready_pattern: str = ""  # regex for the interactive start screen
    scenarios: Sequence[str] = ()  # empty means all
    mcp_prelude: list[Step] = field(default_factory=list)  # e.g. a tool search

    def supports_scenario(self, scenario: str) -> bool:
        if scenario == "batch" and not isinstance(self.build_mcp_call, CodeMode):
            return False
        return not self.scenarios or scenario in self.scenarios


def build_server_settings(context: LaunchContext, **extra: object) -> Json:
    return {
        name: {"command": command[0], "args": command[1:], **extra}
        for name, command in context.servers.items()
    }


CODEX = PEERS_ROOT / "codex/node_modules/@openai/codex-linux-x64"
CLAUDE = PEERS_ROOT / "claude/node_modules/@anthropic-ai/claude-code-linux-x64"
OPENCODE = PEERS_ROOT / "opencode/node_modules/opencode-linux-x64"
PI = PEERS_ROOT / "pi/node_modules"


def configure_codex(
    context: LaunchContext,
    model: str = "",
    sandbox: str = "workspace-write",
    flags: Sequence[str] = (),
) -> LaunchConfig:
    config = f"""
        {f'model = "{model}"' if model else ""}
        model_provider = "fake"
        sandbox_mode = "{sandbox}"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.daemon_updates = false
        projects."{context.working_directory}".trust_level = "trusted"
        [model_providers.fake]
        name = "fake"
        base_url = "{MODEL_URL}/v1"
        env_key = "OPENAI_API_KEY"
        wire_api = "responses"
    """
    for name, (command, *args) in context.servers.items():
        config += f'\n[mcp_servers.{name}]\ncommand = "{command}"\nargs = {json.dumps(args)}'
        config += '\ndefault_tools_approval_mode = "approve"\n'
    binary = f"{CODEX}/vendor/x86_64-unknown-linux-musl/bin/codex"
    argv = [binary, *flags, *([] if context.interactive else ["exec", PROMPT])]
    return LaunchConfig(argv, {"OPENAI_API_KEY": API_KEY}, {".codex/config.toml": config})


def configure_claude(context: LaunchContext) -> LaunchConfig:
    state = {
        "hasCompletedOnboarding": True,
        "theme": "dark",
        "customApiKeyResponses": {"approved": [API_KEY[-20:]], "rejected": []},
        "projects": {str(context.working_directory): {"hasTrustDialogAccepted": True}},
        "mcpServers": build_server_settings(context),
    }
    allow = (
        []
        if context.interactive
        else ["Bash(echo:*)", *(f"mcp__{name}" for name in context.servers)]
    )
    settings = {"permissions": {"defaultMode": "default", "allow": allow}}
    env = {
        "ANTHROPIC_BASE_URL": MODEL_URL,
        "ANTHROPIC_API_KEY": API_KEY,
        "DISABLE_AUTOUPDATER": "1",
    }
    env |= {"DISABLE_TELEMETRY": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    argv = [f"{CLAUDE}/claude", *([] if context.interactive else ["-p", PROMPT])]
    return LaunchConfig(argv, env, {".claude.json": state, ".claude/settings.json": settings})


def configure_opencode(
    context: LaunchContext, code_mode: bool = False, snapshot: bool = True
) -> LaunchConfig:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{MODEL_URL}/v1", "apiKey": API_KEY},
        "models": {"fake": {"limit": {"context": 1_000_000, "output": 32_000}}},
    }
    config = {
        "autoupdate": False,
        "share": "disabled",
        "snapshot": snapshot,
        "model": "fake/fake",
        "provider": {"fake": provider},
        "permission": {"bash": "ask" if context.interactive else "allow"},
        "mcp": {
            name: {"type": "local", "command": command} for name, command in context.servers.items()
        },
    }
    env = {
        f"OPENCODE_DISABLE_{feature}": "1"
        for feature in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")
    }
    if code_mode:
        env["OPENCODE_EXPERIMENTAL_CODE_MODE"] = "1"
    argv = [f"{OPENCODE}/bin/opencode", *([] if context.interactive else ["run", PROMPT])]
    return LaunchConfig(argv, env, {".config/opencode/opencode.json": config})


def configure_pi(context: LaunchContext, **server_options: str) -> LaunchConfig:
    provider = {"baseUrl": f"{MODEL_URL}/v1", "api": "openai-completions", "apiKey": API_KEY}
    models = [{"id": "fake", "contextWindow": 1_000_000}]
    files: dict[str, str | Json] = {
        ".pi/agent/models.json": {"providers": {"fake": {**provider, "models": models}}},
        ".pi/agent/mcp.json": {"mcpServers": build_server_settings(context, **server_options)},
    }
    cli = f"{PI}/@earendil-works/pi-coding-agent/dist/bundle/cli.js"
    argv = ["node", cli, "--model", "fake/fake", *([] if context.interactive else ["-p", PROMPT])]
    return LaunchConfig(argv, {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}, files)


def configure_tenon(context: LaunchContext, mode: str = "ask") -> LaunchConfig:
    provider = {"api": "openai-chat", "baseUrl": f"{MODEL_URL}/v1", "apiKey": API_KEY}
    allow = (
        []
        if context.interactive
        else ["shell(echo *)", *(f"mcp({name})" for name in context.servers)]
    )
    settings = {
        "model": "fake/fake",
        "mode": mode,
        "providers": {"fake": {**provider, "contextWindow": 1_000_000}},
        "mcpServers": build_server_settings(context),
        "permissions": {"allow": allow},
    }
    argv = [str(TENON), *([] if context.interactive else ["-p", PROMPT])]
    return LaunchConfig(argv, {}, {".config/tenon/settings.json": settings})


def build_command_call(command: str, name: str = "bash") -> Call:
    return Call(name, {"command": command})


def build_prefixed_call(server: str, tool: str, args: Json) -> Call:
    return Call(f"mcp__{server}__{tool}", args)


def build_codex_script_call(body: str) -> Call:
    return Call("exec", f"text(await (async () => {{ {body} }})());")


def build_codex_shell_call(command: str) -> Call:
    # Codex only asks before leaving its sandbox, so the approval screen has to request that.
    escalation = {"sandbox_permissions": "require_escalated", "justification": "Create a file?"}
    args = {"cmd": command, **(escalation if command == APPROVAL_COMMAND else {})}
    return build_codex_script_call(f"return await tools.exec_command({json.dumps(args)});")


CODEX_CODE = CodeMode(build_codex_script_call, "tools.mcp__{server}__{tool}")
OPENCODE_CODE = CodeMode(lambda code: Call("execute", {"code": code}), "tools.{server}.{tool}")
PI_CODE = CodeMode(lambda code: Call("codemode", {"code": code}), "tools.mcp__{server}__{tool}")
TENON_CODE = CodeMode(lambda code: Call("run_script", {"code": code}), "tools.{server}.{tool}")

PEERS = {
    "tenon": Peer(
        TENON,
        configure_tenon,
        partial(build_command_call, name="shell"),
        TENON_CODE,
        ready_pattern="fake",
    ),
    "codex": Peer(
        CODEX, configure_codex, build_codex_shell_call, CODEX_CODE, ready_pattern="Ask Codex"
    ),
    "claude": Peer(
        CLAUDE,
        configure_claude,
        partial(build_command_call, name="Bash"),
        build_prefixed_call,
        ready_pattern="❯",
        mcp_prelude=[Call("ToolSearch", {"query": f"select:mcp__{SERVER_NAME}__{TOOL_NAME}"})],
    ),
    "opencode": Peer(
        OPENCODE,
        configure_opencode,
        build_command_call,
        lambda server, tool, args: Call(f"{server}_{tool}", args),
        ready_pattern="Ask anything",
    ),
    "pi": Peer(PI, configure_pi, build_command_call, PI_CODE, ready_pattern=r"\(auto\) +fake"),
}


def register_variant(name: str, scenarios: str, **changes: Any) -> None:
    """Register `base-suffix`: the peer `base` with other options, for some scenarios only."""
    PEERS[name] = replace(PEERS[name.split("-")[0]], scenarios=scenarios.split(), **changes)


register_variant("tenon-sandbox", "shell", configure=partial(configure_tenon, mode="auto"))
register_variant(
    "tenon-confined",  # an allowed command runs outside the sandbox, so add one that no rule allows
    "shell",
    configure=partial(configure_tenon, mode="auto"),
    build_shell_call=lambda command: build_command_call(f"{command}; touch written", name="shell"),
)
register_variant("tenon-direct", "mcp", build_mcp_call=build_prefixed_call)
register_variant(
    "codex-nosandbox", "shell", configure=partial(configure_codex, sandbox="danger-full-access")
)
register_variant("codex-nodaemon", "tui", configure=partial(configure_codex, flags=["--no-daemon"]))
register_variant(
    "codex-direct",  # the one bundled model that is not code-mode-only
    "text shell catalog mcp",
    configure=partial(configure_codex, model="gpt-5.5"),
    build_shell_call=lambda command: Call("exec_command", {"cmd": command}),
    build_mcp_call=lambda server, tool, args: Call(tool, args, namespace=f"mcp__{server}"),
)
register_variant(
    "opencode-nosnapshot", "shell", configure=partial(configure_opencode, snapshot=False)
)
register_variant(
    "opencode-code",
    "catalog mcp batch",
    configure=partial(configure_opencode, code_mode=True),
    build_mcp_call=OPENCODE_CODE,
)
register_variant(
    "pi-direct",
    "mcp",
    configure=partial(configure_pi, exposure="direct"),
    build_mcp_call=build_prefixed_call,
)
