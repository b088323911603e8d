"""Rerun the benchmarks, and put their tables into docs/benchmarks.md.

python scripts/benchmarks/page.py DATA_FOLDER [NAME ...]

The page marks each table with the script, and any further arguments, that prints it. With names,
only those scripts run.
"""

import re
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
PAGE = FOLDER.parents[1] / "docs" / "benchmarks.md"
BLOCK = re.compile(r"<!-- run: (?P<command>[^>]+) -->\n.*?<!-- end -->", re.DOTALL)


def main(data: str, *names: str) -> None:
    for command in BLOCK.findall(PAGE.read_text()):
        name, *arguments = command.split()
        if names and name not in names:
            continue
        print(f"Running {command}", file=sys.stderr)
        call = [sys.executable, str(FOLDER / f"{name}.py"), data, *arguments]
        fill(command, subprocess.run(call, stdout=subprocess.PIPE, text=True, check=True).stdout)


def fill(command: str, tables: str) -> None:
    """Replace one block, at once, so that a later failure loses nothing."""
    block = f"<!-- run: {command} -->\n{tables.strip()}\n\n<!-- end -->"
    PAGE.write_text(
        BLOCK.sub(lambda m: block if m["command"] == command else m[0], PAGE.read_text())
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
