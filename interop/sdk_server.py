"""An MCP server built on the official Python SDK.

Uses stdio by default. With the argument `http` or `sse`, listens on loopback and prints its URL.
"""

import asyncio
import socket
import sys
from pathlib import Path
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("sdk", instructions="Prices are in euros.")


class Total(BaseModel):
    amount: int
    items: int


class Delivery(BaseModel):
    speed: str = "standard"


def ask_delivery() -> Elicit[Delivery]:
    return Elicit("How fast?", Delivery)


@server.tool()
async def total(prices: list[int], context: Context) -> Total:
    """Add up prices."""
    await context.report_progress(1, 1, "adding")
    return Total(amount=sum(prices), items=len(prices))


@server.tool()
def order(delivery: Annotated[Delivery, Resolve(ask_delivery)]) -> str:
    """Place an order."""
    return f"ordered with {delivery.speed} delivery"


@server.tool()
async def wait(notes: str) -> None:
    """Wait until canceled, and write the current state to the file at the path `notes`."""
    Path(notes).write_text("waiting")
    try:
        await asyncio.Event().wait()
    finally:
        Path(notes).write_text("cancelled")


@server.resource("price://{item}")
def price(item: str) -> str:
    return f"{item} costs 3"


@server.prompt()
def haggle(item: str) -> str:
    return f"Get a better price for {item}."


if __name__ == "__main__":
    if len(sys.argv) == 1:
        server.run()
    else:
        listener = socket.create_server(("127.0.0.1", 0))
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
