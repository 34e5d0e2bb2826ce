"""Paths and constants shared by the benchmark modules."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

BENCH_DIRECTORY = Path(__file__).resolve().parent
PEERS_ROOT = Path(os.environ.get("PEERS_ROOT", Path(tempfile.gettempdir(), "peers")))
TENON = Path(os.environ.get("TENON", "target/release/tenon")).resolve()
PATH = f"{PEERS_ROOT}/node/bin:{os.defpath}"
MODEL_PORT = 8399  # private to each trial's network namespace
MODEL_URL = f"http://127.0.0.1:{MODEL_PORT}"
API_KEY = "dummy-key-for-the-fake-model"
PROMPT = "Run the benchmark."
FINAL_REPLY = "Benchmark finished."
APPROVAL_COMMAND = "touch hello.txt"
STEP_COUNT = 50
TIMEOUT_SECONDS = 90.0
SETTLE_SECONDS, IDLE_SECONDS = 6.0, 4.0  # delay before the idle measurement, and its duration
SERVER_NAMES = [
    "tracker",
    "wiki",
    "chat",
    "crm",
    "billing",
    "metrics",
    "deploy",
    "storage",
    "calendar",
    "slow",
]
SERVER_NAME, TOOL_NAME = "tracker", "search_issue"  # the MCP tool that scripts call

Metrics = dict[str, float]
