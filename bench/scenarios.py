"""The benchmark scenarios. Each runs one trial and returns its metrics."""

from __future__ import annotations

import re
import shlex
import subprocess
import time
from collections.abc import Callable
from functools import partial

from agents import CodeMode
from common import (
    APPROVAL_COMMAND,
    FINAL_REPLY,
    IDLE_SECONDS,
    MODEL_PORT,
    PEERS_ROOT,
    PROMPT,
    SERVER_NAME,
    SERVER_NAMES,
    SETTLE_SECONDS,
    STEP_COUNT,
    TOOL_NAME,
    Metrics,
)
from fake_model import Call, FakeModel, Text
from trial import Trial, measure_disk_mb, measure_usage


def measure_text_turn(trial: Trial) -> Metrics:
    """One turn, answered with text."""
    return trial.run_headless([])[1]


def measure_shell_calls(trial: Trial) -> Metrics:
    """Shell calls. `echo` collapses the two spaces, so its output differs from the command."""
    return trial.time_calls(
        [],
        [
            (trial.peer.build_shell_call(f"echo ok  {i:03}"), f"ok {i:03}")
            for i in range(STEP_COUNT)
        ],
    )


def measure_catalog(trial: Trial) -> Metrics:
    """10 servers x 50 tools, one slow to start. A second request measures the steady state."""

    def on_step(index: int) -> None:
        if index == 0:
            trial.usage_by_step[0] = measure_usage()
            time.sleep(max(0.0, trial.spawn_time + 5 - time.monotonic()))
        else:
            trial.usage_by_step[1] = measure_usage()

    model, metrics = trial.run_headless(
        [trial.peer.build_shell_call("echo ok")], SERVER_NAMES, on_step
    )
    del metrics["exit_ms"], metrics["tree_cpu_ms"]  # these include the sleep and the servers
    settled = trial.usage_by_step[1]
    return metrics | {
        "first_request_cpu_ms": trial.usage_by_step[0].cpu,
        "settled_bytes": model.steps[1].size,
        "tree_rss_mb": settled.rss,
        "servers_rss_mb": settled.mcp_rss,
        "servers_running": settled.mcp_processes,
    }


def measure_mcp_calls(trial: Trial) -> Metrics:
    """MCP calls to one 50-tool server, one per model turn, after one untimed call."""
    calls = [
        (trial.peer.build_mcp_call(SERVER_NAME, TOOL_NAME, {"query": f"q{i:03}"}), f"echo:q{i:03}")
        for i in range(STEP_COUNT + 1)
    ]
    return trial.time_calls([*trial.peer.mcp_prelude, calls[0][0]], calls[1:], [SERVER_NAME])


def measure_batched_calls(trial: Trial) -> Metrics:
    """Code mode only: each step is one script making 50 sequential MCP calls."""
    code_mode = trial.peer.build_mcp_call
    assert isinstance(code_mode, CodeMode)
    function = code_mode.function_template.format(server=SERVER_NAME, tool=TOOL_NAME)

    def build_step(step_index: int) -> tuple[Call, str]:
        call = f'r = await {function}({{query: "b{step_index}-" + i}});'
        body = f"let r; for (let i = 0; i < {STEP_COUNT}; i++) {{ {call} }} return r;"
        return code_mode.build_script_call(body), f"echo:b{step_index}-{STEP_COUNT - 1}"

    return trial.time_calls(
        [build_step(0)[0]], [build_step(step_index) for step_index in (1, 2, 3)], [SERVER_NAME]
    )


def measure_tui(trial: Trial, screens: bool = False) -> Metrics:
    """Interactive start. "Usable" means the start screen is up and typed text shows in it."""
    argv, env = trial.prepare_launch((), interactive=True)

    def run_tmux(*args: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(trial.directory / "tmux.sock"), *args]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def wait_for_screen(pattern: str, timeout_seconds: float) -> bool:
        deadline = time.monotonic() + timeout_seconds
        while not re.search(pattern, run_tmux("capture-pane", "-p")):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def save_screen(label: str) -> None:
        (PEERS_ROOT / "screens").mkdir(exist_ok=True)
        for suffix, flags in (("txt", "-p"), ("ansi", "-pe")):
            (PEERS_ROOT / f"screens/{trial.name}-{label}.{suffix}").write_text(
                run_tmux("capture-pane", flags)
            )

    def start_agent() -> float:
        """Launch the agent in the pane; return the milliseconds until it is usable."""
        variables = [f"{name}={value}" for name, value in {**env, "TERM": "tmux-256color"}.items()]
        command = "exec " + shlex.join(["env", "-i", *variables, *argv])
        spawn_time = time.monotonic()
        run_tmux("respawn-pane", "-k", "-c", str(trial.working_directory), command)
        if wait_for_screen(trial.peer.ready_pattern, 30):
            for _ in range(20):  # keys sent too early may be dropped
                run_tmux("send-keys", "zq")
                if wait_for_screen("zq", 0.5):
                    return (time.monotonic() - spawn_time) * 1000
        raise RuntimeError("no usable prompt:\n" + run_tmux("capture-pane", "-p"))

    with FakeModel([trial.peer.build_shell_call(APPROVAL_COMMAND), Text(FINAL_REPLY)], MODEL_PORT):
        run_tmux("new-session", "-d", "-x", "110", "-y", "34", "sleep 600")
        ready_ms, ready = start_agent(), measure_usage()
        run_tmux("send-keys", "C-u")
        time.sleep(SETTLE_SECONDS)
        if screens:
            save_screen("start")
            run_tmux("send-keys", "-l", PROMPT)
            time.sleep(0.5)
            run_tmux("send-keys", "Enter")
            wait_for_screen(APPROVAL_COMMAND, 15)
            time.sleep(1.5)
            save_screen("tool")
            return {}
        before, idle_start = measure_usage(), time.monotonic()
        time.sleep(IDLE_SECONDS)
        after, elapsed = measure_usage(), time.monotonic() - idle_start
        relaunch_ms = start_agent()  # any background daemon is already running this time
    return {
        "ready_ms": ready_ms,
        "relaunch_ms": relaunch_ms,
        "ready_cpu_ms": ready.cpu,
        "idle_rss_mb": after.rss,
        "idle_pss_mb": after.pss,
        "idle_cpu_percent": (after.cpu - before.cpu) / elapsed / 10,
        "processes": after.processes,
        "home_mb": measure_disk_mb(trial.directory / "home"),
    }


def measure_install_size(trial: Trial) -> Metrics:
    """Unpacked size of the platform package (for pi: node_modules, without Node itself)."""
    return {"install_mb": measure_disk_mb(trial.peer.package)}


SCENARIOS: dict[str, Callable[[Trial], Metrics]] = {
    "text": measure_text_turn,
    "shell": measure_shell_calls,
    "catalog": measure_catalog,
    "mcp": measure_mcp_calls,
    "batch": measure_batched_calls,
    "tui": measure_tui,
    "screens": partial(measure_tui, screens=True),
    "size": measure_install_size,
}
RUN_ONCE = {"screens", "size"}
