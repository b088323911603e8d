"""Rerun the benchmarks, and put their tables into docs/benchmarks.md.

python scripts/benchmarks/page.py DATA_FOLDER [NAME ...]

The page marks each table with the script, and any further arguments, that prints it. With names,
only those scripts run.
"""

import re
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(__file__).parent
PAGE = FOLDER.parents[1] / "docs" / "benchmarks.md"
BLOCK = re.compile(r"<!-- run: (?P<command>[^>]+) -->\n.*?<!-- end -->", re.DOTALL)


def main(data: str, *names: str) -> None:
    commands = BLOCK.findall(PAGE.read_text())
    if unknown := set(names) - {command.split()[0] for command in commands}:
        sys.exit(f"The page has no table from {', '.join(sorted(unknown))}.")
    wanted = [command for command in commands if not names or command.split()[0] in names]
    if failed := [command for command in wanted if not rerun(command, data)]:
        sys.exit(f"These failed, and their tables are unchanged: {', '.join(failed)}")


def rerun(command: str, data: str) -> bool:
    """Run one script and put its tables on the page. Say whether it succeeded."""
    (name, *arguments), start = command.split(), time.monotonic()
    print(f"Running {command}", file=sys.stderr)
    call = [sys.executable, str(FOLDER / f"{name}.py"), data, *arguments]
    result = subprocess.run(call, stdout=subprocess.PIPE, text=True, check=False)
    print(f"{command} ended after {time.monotonic() - start:.0f} s", file=sys.stderr)
    if result.returncode == 0:
        fill(command, result.stdout)
    return result.returncode == 0


def fill(command: str, tables: str) -> None:
    """Replace one block, at once, so that a later failure loses nothing."""
    block = f"<!-- run: {command} -->\n{tables.strip()}\n\n<!-- end -->"
    PAGE.write_text(
        BLOCK.sub(lambda m: block if m["command"] == command else m[0], PAGE.read_text())
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
