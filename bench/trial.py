"""Runs one agent once, and measures its latency, CPU time and memory."""

from __future__ import annotations

import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from agents import PEERS, LaunchContext
from common import (
    BENCH_DIRECTORY,
    FINAL_REPLY,
    MODEL_PORT,
    PATH,
    PEERS_ROOT,
    TIMEOUT_SECONDS,
    Metrics,
)
from fake_model import Call, FakeModel, Json, Step, Text, get_offered_tools


def get_scratch_directory(name: str, scenario: str) -> Path:
    return PEERS_ROOT / "run" / f"{name}-{scenario}"


def read_memory_mb(pid: int, key: str, file: str = "status") -> float:
    try:
        match = re.search(
            rf"^{key}:\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE
        )
    except OSError:
        return 0.0
    return int(match[1]) / 1024 if match else 0.0


def measure_disk_mb(path: Path) -> float:
    files = (p for p in [path, *path.rglob("*")] if p.is_file() and not p.is_symlink())
    return sum(p.stat().st_size for p in files) / 2**20


def read_cpu_ms(pid: int) -> float:
    """Return the CPU time of all threads of `pid`, using the clock id of clock_getcpuclockid(3)."""
    return time.clock_gettime((~pid << 3) | 2) * 1000


@dataclass
class ResourceUsage:
    """Totals over this PID namespace. Excludes the harness and tmux; counts MCP servers separately."""

    cpu: float = 0.0  # ms, including children already reaped
    rss: float = 0.0  # MiB
    pss: float = 0.0
    processes: int = 0
    mcp_rss: float = 0.0
    mcp_processes: int = 0


def measure_usage() -> ResourceUsage:
    total = ResourceUsage()
    for pid in (int(p) for p in os.listdir("/proc") if p.isdigit() and p != "1"):
        try:
            command = Path(f"/proc/{pid}/cmdline").read_bytes()
            stat = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
            cpu = read_cpu_ms(pid) + (int(stat[13]) + int(stat[14])) * 1000 / os.sysconf(
                "SC_CLK_TCK"
            )
        except OSError:
            continue
        if b"fake_mcp.py" in command:
            total.mcp_rss += read_memory_mb(pid, "VmRSS")
            total.mcp_processes += 1
        elif not command.startswith(b"tmux"):
            total.cpu += cpu
            total.rss += read_memory_mb(pid, "VmRSS")
            total.pss += read_memory_mb(pid, "Pss", "smaps_rollup")
            total.processes += bool(command)
    return total


class Trial:
    """One run of one peer in one scenario. Only ever constructed inside the namespaces."""

    def __init__(self, name: str, scenario: str) -> None:
        self.name, self.peer = name, PEERS[name]
        self.directory = get_scratch_directory(name, scenario)
        self.working_directory = self.directory / "work"
        self.spawn_time = 0.0
        self.usage_by_step: dict[int, ResourceUsage] = {}

    def prepare_launch(self, servers: Sequence[str], interactive: bool) -> tuple[list[str], Json]:
        home, tmp = self.directory / "home", self.directory / "tmp"
        if not self.working_directory.exists():
            for directory in (home, tmp, self.working_directory):
                directory.mkdir(parents=True, exist_ok=True)
            (self.working_directory / "README.md").write_text("# Demo\n")
            subprocess.run(["git", "init", "-q", "-b", "main", self.working_directory], check=True)
        server = [sys.executable, "-IS", str(BENCH_DIRECTORY / "fake_mcp.py")]
        commands = {name: [*server, name, "50", "3" if name == "slow" else "0"] for name in servers}
        launch = self.peer.configure(
            LaunchContext(home, self.working_directory, commands, interactive)
        )
        for relative, content in launch.files.items():
            if not (path := home / relative).exists():  # agents add their own state to these
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(content if isinstance(content, str) else json.dumps(content))
        env = {"HOME": str(home), "TMPDIR": str(tmp), "PATH": PATH, "SHELL": "/bin/bash"}
        return launch.argv, {**env, "LANG": "C.UTF-8", "DO_NOT_TRACK": "1", **launch.env}

    def run_headless(
        self,
        script: list[Step],
        servers: Sequence[str] = (),
        on_step: Callable[[int], None] = lambda _: None,
    ) -> tuple[FakeModel, Metrics]:
        argv, env = self.prepare_launch(servers, interactive=False)
        with (
            FakeModel([*script, Text(FINAL_REPLY)], MODEL_PORT, on_step) as model,
            open(self.directory / "output.log", "wb") as log,
        ):
            self.spawn_time = time.monotonic()
            agent = subprocess.Popen(
                argv,
                env=env,
                cwd=self.working_directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            peak_rss_samples = [read_memory_mb(agent.pid, "VmHWM")]
            exited = threading.Event()

            def monitor_agent() -> None:  # ru_maxrss would mix in children and this interpreter
                while not exited.wait(0.005):
                    peak_rss_samples.append(read_memory_mb(agent.pid, "VmHWM"))
                    if time.monotonic() - self.spawn_time > TIMEOUT_SECONDS:
                        agent.kill()

            threading.Thread(target=monitor_agent, daemon=True).start()
            os.waitid(os.P_PID, agent.pid, os.WEXITED | os.WNOWAIT)  # leave its clocks readable
            exit_time = time.monotonic()
            exited.set()
            cpu, tree = read_cpu_ms(agent.pid), measure_usage()
            exit_code = agent.wait()
        side_requests = [f"{r.path} {r.size}\n" for r in model.requests if r.step is None]
        (self.directory / "side-requests.txt").write_text("".join(side_requests))
        for label, requests in (("first", model.steps[:1]), ("last", model.steps[-1:])):
            for request in requests:
                (self.directory / f"{label}.json").write_bytes(request.body)
        if exit_code or len(model.steps) != len(model.script):
            raise RuntimeError(
                f"exit {exit_code} after {len(model.steps)} steps; see {self.directory}"
            )
        first = model.steps[0]
        return model, {
            "first_request_ms": (first.arrival_time - self.spawn_time) * 1000,
            "exit_ms": (exit_time - self.spawn_time) * 1000,
            "cpu_ms": cpu,
            "tree_cpu_ms": tree.cpu,
            "peak_rss_mb": max(peak_rss_samples),
            "first_bytes": first.size,
            "first_tools": len(get_offered_tools(json.loads(first.body))),
        }

    def time_calls(
        self, prelude: list[Step], calls: list[tuple[Call, str]], servers: Sequence[str] = ()
    ) -> Metrics:
        """Time `calls`, checking that each one's expected output is in the following request."""
        start, end = len(prelude), len(prelude) + len(calls)

        def on_step(index: int) -> None:
            if index in (start, end):
                self.usage_by_step[index] = measure_usage()

        model, metrics = self.run_headless(
            [*prelude, *(call for call, _ in calls)], servers, on_step
        )
        steps = model.steps[start:]
        for (_, expected), request in zip(calls, steps[1:], strict=True):
            if expected.encode() not in request.body:
                raise RuntimeError(f"{expected!r} never reached the model; see {self.directory}")
        latencies_ms = [
            (request.arrival_time - previous.reply_time) * 1000
            for previous, request in itertools.pairwise(steps)
        ]
        return {
            "step_ms": statistics.median(latencies_ms),
            "step_mean_ms": statistics.mean(latencies_ms),
            "step_cpu_ms": (self.usage_by_step[end].cpu - self.usage_by_step[start].cpu)
            / len(calls),
            "exit_ms": metrics["exit_ms"],
            "peak_rss_mb": metrics["peak_rss_mb"],
            "tree_rss_mb": self.usage_by_step[end].rss,
        }
