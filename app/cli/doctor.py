"""`hunch doctor`: the self-check, as a report that can be pasted in public."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from itertools import groupby
from pathlib import Path
from traceback import extract_tb
from typing import TYPE_CHECKING

from app.cli.terminal import Terminal
from app.privacy import anonymous
from models.home import scratch_home

if TYPE_CHECKING:
    from engine.doctor.checks import Check

SUMMARY = "Check every drafter on this machine, with no download, and print a report."
FAILED = 1


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s"


def run(arguments: Namespace) -> int:
    out = Terminal()
    try:
        from engine.doctor.checks import checks
        from engine.doctor.facts import facts

        machine = facts()
    except (ImportError, RuntimeError) as error:  # as when MLX finds no GPU, or no shaders
        out.write_line(f"The engine cannot start: {_describe(error)}", "bold red")
        return FAILED
    for name, fact in machine.items():
        out.write_line(f"{name:<8}{fact}")
    passed: Counter[bool] = Counter()
    with scratch_home() as folder:
        for group, its_checks in groupby(checks(folder), lambda check: check.group):
            out.write_line(f"\n{group}", "bold")
            passed.update(_attempt(check, out) for check in its_checks)
    if passed[False]:
        out.write_line(f"\n{passed[False]} of {passed.total()} checks failed.", "bold red")
        return FAILED
    out.write_line(f"\nAll {passed.total()} checks passed.", "bold green")
    return 0


def _attempt(check: "Check", out: Terminal) -> bool:
    out.write(f"  {check.name:<21}")  # first, so that a crash shows where it came
    try:
        seen = check.run()
    except Exception as error:  # noqa: BLE001 - whatever it is, it belongs in the report
        out.write("FAILED  ", "bold red")
        out.write_line(_describe(error))
        return False
    out.write("ok      ", "green")
    out.write_line(seen)
    return True


def _describe(error: Exception) -> str:
    frame = extract_tb(error.__traceback__)[-1]
    place = f"{type(error).__name__} in {Path(frame.filename).name}:{frame.lineno}"
    return anonymous(f"{' '.join(str(error).split())} ({place})")
