"""An MCP server with a tool for each thing that a proxy must pass on, or that can go wrong.

    python shop_server.py FOLDER [http]

The orders are files in FOLDER, so that they outlive the process. HTTP is served on $PORT.
"""

import os
import sys
from pathlib import Path
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

FOLDER = Path(sys.argv[1])
server = MCPServer("shop", log_level="CRITICAL")

Order = Annotated[str, Field(json_schema_extra={"x-mcp-header": "Order"})]


class Status(BaseModel):
    status: str


class Sure(BaseModel):
    sure: bool


@server.tool()
def get_order(order: Order) -> Status:
    return Status(status="refunded" if (FOLDER / order).exists() else "paid")


@server.tool()
async def refund(order: Order, ctx: Context) -> Status:
    """What goes wrong is in the order's name."""
    if order.startswith("frozen"):
        raise ToolError("The order is frozen.")
    if not order.startswith("dropped"):
        (FOLDER / order).touch()
    if order.startswith("fatal"):
        os._exit(1)
    await ctx.report_progress(1, 2)
    if order.startswith("slow"):
        try:
            await anyio.sleep_forever()
        finally:
            (FOLDER / f"{order}.cancelled").touch()
    return Status(status="refunded")


def ask() -> Elicit[Sure]:
    return Elicit("Are you sure?", Sure)


@server.tool()
def confirm_refund(order: str, answer: Annotated[Sure, Resolve(ask)]) -> str:
    (FOLDER / order).touch()
    return "Refunded."


@server.tool()
def get_meta(ctx: Context) -> str:
    return dict(ctx.request_context.meta)["traceparent"]


@server.resource("shop://policy")
def policy() -> str:
    return "Thirty days. ✓"


@server.prompt()
def apology(name: str) -> str:
    return f"Apologise to {name}."


if __name__ == "__main__":
    if sys.argv[2:]:
        server.run("streamable-http", port=int(os.environ["PORT"]))
    else:
        server.run()
