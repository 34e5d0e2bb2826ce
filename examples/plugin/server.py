"""A stdio MCP server that stores one decision per line in the file named by its first argument."""

import json
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TOOLS: list[Json] = [
    {
        "name": "add",
        "description": "Add a design decision to the log.",
        "inputSchema": {
            "type": "object",
            "properties": {"decision": {"type": "string"}},
            "required": ["decision"],
        },
    },
    {
        "name": "list",
        "description": "List the design decisions in the log, oldest first.",
        "inputSchema": {"type": "object"},
        # Tenon runs a read-only tool without asking.
        "annotations": {"readOnlyHint": True},
    },
]


def build_text_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}


def handle_request(method: str, params: Json, log_path: Path) -> Json | None:
    match method, params.get("name"):
        case "initialize", _:
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "decisions", "version": "1.0.0"},
            }
        case "tools/list", _:
            return {"tools": TOOLS}
        case "tools/call", "add":
            with log_path.open("a", encoding="utf-8") as file:
                print(*params["arguments"]["decision"].split(), file=file)
            return build_text_result("Added.")
        case "tools/call", "list":
            return build_text_result(
                log_path.read_text(encoding="utf-8") if log_path.exists() else "None."
            )
    return None


def main() -> None:
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" not in request:
            continue
        result = handle_request(
            request["method"], request.get("params", {}), Path(sys.argv[1])
        )
        error = {"code": -32601, "message": "not found"}
        outcome = {"error": error} if result is None else {"result": result}
        reply = {"jsonrpc": "2.0", "id": request["id"], **outcome}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
