"""Printing a command's closing summary."""

from typing import Any

from pydantic import BaseModel
from rich.console import Console
from rich.table import Table

from dppspark.app.runtime.secrets import masked

_LOG_WIDTH = 120


def print_summary(summary: BaseModel) -> None:
    """Print a summary in its own layout if it has one, or else as a table of its fields."""
    # Titles and ids are the user's text: brackets in them are not markup.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, _LOG_WIDTH)
    has_layout = hasattr(summary, "__rich__")
    console.print(summary if has_layout else _table(masked(summary.model_dump(mode="json"))))


def _table(fields: dict[str, Any]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for key, value in fields.items():
        if value not in (None, {}, []):
            label = str(key).replace("_", " ")
            table.add_row(label, _table(value) if isinstance(value, dict) else _text(value))
    return table


def _text(value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.4g}"
        case list():
            return ", ".join(map(_text, value))
    return str(value)
