"""Times Tenon's commands and tools in a small workspace and in one ten times its size.

    python3 bench/scale.py [PATH/TO/tenon]

Each time is the median of several runs of a whole process, with a scratch HOME. Rows marked "running"
exclude startup: a script inside Tenon times them. Requires `rg`.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import BENCH_DIRECTORY, TENON
from fake_model import FakeModel, Text

RUN_COUNT = 11
TIMER_STATEMENT = "const start = Date.now();"
WORDS = [
    "cache",
    "index",
    "order",
    "queue",
    "route",
    "token",
    "value",
    "batch",
    "frame",
    "layer",
    "merge",
    "parse",
    "shard",
    "trace",
]
BINARY = str(Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else TENON)
RIPGREP = shutil.which("rg") or "rg"


class Workspace:
    """At size 10: 100 servers with 10,000 tools, 100,000 files, a 100 MB log, 5,000 sessions."""

    def __init__(self, root: Path, size: int, model: FakeModel) -> None:
        self.home, self.project, self.size = root / "home", root / "project", size
        self.random = random.Random(size)
        self.write_settings(model)
        self.write_files()
        self.write_sessions()
        self.time_command([BINARY, "tools", "list"])  # fills the cache

    def time_command(self, command: list[str]) -> float:
        env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin"}
        start = time.perf_counter()
        process = subprocess.run(
            command,
            env=env,
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        elapsed = (time.perf_counter() - start) * 1000
        if process.returncode:
            raise RuntimeError(f"{command} failed: {process.stderr.decode()}")
        return float(process.stdout) if TIMER_STATEMENT in command[-1] else elapsed

    def measure_median(self, command: list[str]) -> float:
        self.time_command(command)
        return statistics.median(self.time_command(command) for _ in range(RUN_COUNT))

    def generate_lines(self, count: int) -> str:
        return "".join(" ".join(self.random.choices(WORDS, k=8)) + "\n" for _ in range(count))

    def write_settings(self, model: FakeModel) -> None:
        server_args = ["-IS", str(BENCH_DIRECTORY / "fake_mcp.py")]
        names = [f"server{number}" for number in range(10 * self.size)]
        settings = {
            "model": "fake/fake",
            "providers": {"fake": {"baseUrl": f"http://127.0.0.1:{model.server_port}/v1"}},
            "mcpServers": {
                name: {"command": sys.executable, "args": [*server_args, name, "100"]}
                for name in names
            },
            "permissions": {"allow": [f"shell(job{n} *)" for n in range(100 * self.size)]},
        }
        write_file(self.home / ".config/tenon/settings.json", json.dumps(settings))

    def write_files(self) -> None:
        (self.project / ".git").mkdir(parents=True)
        write_file(self.project / ".gitignore", "*.log\n")
        for number in range(10_000 * self.size):
            marker = "needle\n" if number % 1000 == 0 else ""
            name = f"p{number // 1000}/m{number // 20 % 50}/f{number}.{'rs' if marker else 'txt'}"
            write_file(self.project / name, self.generate_lines(20) + marker)
        block = self.generate_lines(21_000)[:1_000_000]
        write_file(self.project / "server.log", block * (10 * self.size) + "\nneedle\n")
        write_file(
            self.project / "source.txt", self.generate_lines(20_000 * self.size) + "needle\n"
        )

    def write_sessions(self) -> None:
        self.time_command([BINARY, "-p", self.generate_lines(200)])
        [first] = (self.home / ".local/share/tenon/sessions").rglob("*.jsonl")
        text = first.read_text()
        for number in range(1, 500 * self.size):
            name = f"{number:016x}"
            first.with_stem(name).write_text(text.replace(first.stem, name))


def write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def build_call_command(tool: str, **arguments: object) -> list[str]:
    return [BINARY, "tools", "call", tool, json.dumps(arguments)]


def build_script_command(code: str) -> list[str]:
    return build_call_command("run_script", code=code)


def build_timed_script_command(call: str) -> list[str]:
    """Return a command that runs `call` once, then prints the mean milliseconds of five more runs."""
    repeat = f"for (let i = 0; i < 5; i++) await builtin.{call};"
    return build_script_command(
        f"await builtin.{call}; {TIMER_STATEMENT} {repeat} return (Date.now() - start) / 5"
    )


def list_jobs() -> dict[str, list[str]]:
    commands = [
        "-p hello",
        "-p hello --continue",
        "tools list",
        "tools search archive an invoice",
        "tools show mcp__server7__get_issue",
        "mcp list",
        "plugins",
        "commands",
        "hooks",
        "permissions",
        "trust --yes",
        "sessions",
        "sessions export",
        "completions bash",
    ]
    edit = 'path: "source.txt", old_string: "needle", new_string: "needle."'
    return {f"`tenon {arguments}`": [BINARY, *arguments.split()] for arguments in commands} | {
        "`tenon permissions check`": [BINARY, "permissions", "check", "shell", '{"command": "ls"}'],
        "`tenon tools call`, starting the server": build_call_command(
            "mcp__server7__get_issue", query="x"
        ),
        "`read`, start of the log": build_call_command("read", path="server.log", limit=500),
        "`read`, line 200,000 of the log": build_call_command(
            "read", path="server.log", offset=200_000, limit=500
        ),
        "`read` and `edit`, 1 and 10 MB": build_script_command(
            f'await builtin.read({{ path: "source.txt" }}); await builtin.edit({{ {edit} }})'
        ),
        "`shell`, printing the log": build_call_command("shell", command="cat server.log"),
        "`grep`, the log": build_call_command("grep", pattern="needle", path="server.log"),
        "`grep`, the log, running": build_timed_script_command(
            'grep({ pattern: "needle", path: "server.log" })'
        ),
        "ripgrep, the log": [RIPGREP, "-n", "needle", "server.log"],
        "`grep`, the repository": build_call_command("grep", pattern="needle"),
        "`grep`, the repository, running": build_timed_script_command(
            'grep({ pattern: "needle" })'
        ),
        "ripgrep, the repository": [RIPGREP, "-n", "needle", "."],
        "`glob`": build_call_command("glob", pattern="**/*.rs"),
        "`glob`, running": build_timed_script_command('glob({ pattern: "**/*.rs" })'),
        "ripgrep, `--files`": [RIPGREP, "--files", "-g", "*.rs", "."],
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, FakeModel([Text("Done.")] * 100, 0) as model:
        workspaces = [Workspace(Path(scratch, str(size)), size, model) for size in (1, 10)]
        os.sync()  # flush the generated files, so that writeback does not slow the first jobs
        print("| Job | Small, ms | Large, ms |\n|---|---|---|")
        for name, command in list_jobs().items():
            small, large = (workspace.measure_median(command) for workspace in workspaces)
            print(f"| {name} | {small:.1f} | {large:.1f} |", flush=True)


if __name__ == "__main__":
    main()
