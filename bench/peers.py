"""Benchmark terminal coding agents against a scripted model and fake MCP servers.

    python3 peers.py all                            every peer and scenario
    python3 peers.py text,shell codex,pi --runs 1   a subset
    python3 peers.py report                         print the table from saved results

Each trial re-executes this file as PID 1 of fresh network and PID namespaces with an empty
environment, which requires Linux and root. The namespace has only loopback and contains the model
server. Leftover processes are killed with it. Runs of one scenario share a scratch HOME, so the
discarded warm-up fills the agent's caches. A trial fails unless every tool's output reaches the
model. To add an agent, write a function returning a `LaunchConfig` and add a `Peer` to `PEERS` in
agents.py.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from agents import PEERS
from common import (
    BENCH_DIRECTORY,
    PATH,
    PEERS_ROOT,
    TENON,
    Metrics,
)
from scenarios import RUN_ONCE, SCENARIOS
from trial import Trial, get_scratch_directory

OTHER_AGENTS = [name for name in PEERS if not name.startswith("tenon")]
# Scenario, metric, Tenon variant, and the peers to compare it with.
COMPARISONS = [
    ("text", "first_request_ms", "tenon", OTHER_AGENTS),
    ("catalog", "first_request_ms", "tenon", OTHER_AGENTS),
    ("catalog", "first_bytes", "tenon", OTHER_AGENTS),
    ("shell", "step_ms", "tenon", OTHER_AGENTS),
    ("shell", "step_ms", "tenon-sandbox", ["codex"]),
    ("shell", "step_ms", "tenon-confined", ["codex"]),
    ("mcp", "step_ms", "tenon-direct", OTHER_AGENTS),
    ("mcp", "step_ms", "tenon", OTHER_AGENTS),
    ("batch", "step_ms", "tenon", OTHER_AGENTS),
    ("tui", "ready_ms", "tenon", OTHER_AGENTS),
    ("tui", "idle_rss_mb", "tenon", OTHER_AGENTS),
]


def run_isolated_trial(name: str, scenario: str) -> Metrics:
    env = [
        "env",
        "-i",
        f"PATH={PATH}",
        f"PEERS_ROOT={PEERS_ROOT}",
        f"TENON={TENON}",
        "LANG=C.UTF-8",
    ]
    unshare = ["unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
    trial = [sys.executable, "-B", str(BENCH_DIRECTORY / "peers.py"), scenario, name, "--inside"]
    process = subprocess.run([*env, *unshare, *trial], capture_output=True, text=True, check=False)
    if process.returncode:
        raise RuntimeError(process.stderr[-3000:])
    metrics: Metrics = json.loads(process.stdout)
    return metrics | {"load_average": os.getloadavg()[0]}


def measure_peer(name: str, scenario: str, runs: int, output_directory: Path) -> None:
    directory = get_scratch_directory(name, scenario)
    shutil.rmtree(directory, ignore_errors=True)
    result = output_directory / f"{name}.{scenario}.json"
    result.unlink(missing_ok=True)  # a failure must not leave stale numbers behind
    warm_up = run_isolated_trial(name, scenario)
    trials = (
        [] if scenario in RUN_ONCE else [run_isolated_trial(name, scenario) for _ in range(runs)]
    )
    result.write_text(json.dumps({"warm_up": warm_up, "runs": trials or [warm_up]}, indent=1))
    if scenario in ("text", "catalog"):
        (output_directory / "requests").mkdir(exist_ok=True)
        shutil.copy(directory / "first.json", output_directory / f"requests/{name}.{scenario}.json")
    for subdirectory in ("home", "tmp"):  # interactive Codex copies itself into HOME
        shutil.rmtree(directory / subdirectory, ignore_errors=True)


def format_report(output_directory: Path) -> str:
    """Return one Markdown table of medians per scenario."""
    lines = []
    for scenario in SCENARIOS:
        paths = {name: output_directory / f"{name}.{scenario}.json" for name in PEERS}
        runs = {
            name: json.loads(path.read_text())["runs"]
            for name, path in paths.items()
            if path.exists()
        }
        if not runs or scenario == "screens":
            continue
        lines += [f"\n| {scenario} | {' | '.join(runs)} |", "|---" * (len(runs) + 1) + "|"]
        for metric in next(iter(runs.values()))[0]:
            medians = (statistics.median(run[metric] for run in trials) for trials in runs.values())
            cells = (f"{median:.0f}" if median >= 100 else f"{median:.1f}" for median in medians)
            lines.append(f"| {metric} | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def format_comparison(output_directory: Path) -> str:
    """Return a Markdown table that compares Tenon with the best peer on each metric."""
    lines = ["", "| Scenario, metric | Tenon | Best peer | Ratio |", "|---|---|---|---|"]
    for scenario, metric, variant, peers in COMPARISONS:
        medians = {
            name: statistics.median(run[metric] for run in json.loads(path.read_text())["runs"])
            for name in (variant, *peers)
            if (path := output_directory / f"{name}.{scenario}.json").exists()
        }
        if variant in medians and len(medians) > 1:
            tenon_median = medians.pop(variant)
            best, peer = min((median, name) for name, median in medians.items())
            cells = [
                f"{scenario}, {metric}",
                f"{tenon_median:.1f} ({variant})",
                f"{best:.1f} ({peer})",
                f"{best / tenon_median:.1f}",
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("scenarios", help=f"all, report, or some of {','.join(SCENARIOS)}")
    parser.add_argument("peers", nargs="?", default=",".join(PEERS), help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=5, help="runs after the warm-up")
    parser.add_argument("--out", type=Path, default=PEERS_ROOT / "results")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()

    if args.inside:
        if os.getpid() != 1:
            parser.error("--inside is only for the runner's own namespaces")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        print(json.dumps(SCENARIOS[args.scenarios](Trial(args.peers, args.scenarios))))
        return 0

    scenarios = {"all": list(SCENARIOS), "report": []}.get(
        args.scenarios, args.scenarios.split(",")
    )
    names = args.peers.split(",")
    if unknown := (set(scenarios) - set(SCENARIOS)) | (set(names) - set(PEERS)):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    args.out.mkdir(parents=True, exist_ok=True)
    failed = False
    for scenario in scenarios:
        for name in names:
            if PEERS[name].supports_scenario(scenario):
                print(f"{time.strftime('%X')} {scenario} {name}", file=sys.stderr)
                try:
                    measure_peer(name, scenario, args.runs, args.out)
                except RuntimeError as error:
                    failed = True
                    print(f"FAILED: {error}", file=sys.stderr)
    tables = format_report(args.out) + format_comparison(args.out)
    (args.out / "report.md").write_text(tables)
    print(tables)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
