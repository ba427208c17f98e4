#!/usr/bin/env -S python3 -B
"""Runs one program twice on Sidelane's defaults, and shrinks a failure.

Ends with 0 if it passes, 1 for a finding, 3 if the plain library fails too, and 77 if hosts cannot be made.
"""
import argparse
import dataclasses
import os
import re
import shlex
import subprocess
import sys
import textwrap

from job import Case, Launcher
from shrink import shrink

PASSED, FINDING, PLAIN_FAILS = 0, 1, 3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sidelane")
    parser.add_argument("family", choices=["openmpi", "mpich"])
    parser.add_argument("mpirun")
    parser.add_argument("generator")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--seed", type=int)
    source.add_argument("--program", nargs="+", metavar="STEP", help="these steps, not a seed's")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--hosts", type=int, default=1)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--short", action="store_true",
                        help="few calls in each step; the default where MPICH's ranks outnumber the cores")
    parser.add_argument("--ran", default="", help="a filter that must be true of the witness's counts")
    parser.add_argument("--report", default="", help="the same for the report")
    parser.add_argument("--nic", action="store_true", help="with SIDELANE_ENGINE=nic")
    parser.add_argument("--patience", type=int, default=20, help="seconds after which a call counts as hung")
    parser.add_argument("--shrink-seconds", type=int, default=300)
    return parser.parse_args()


def compose(options: argparse.Namespace) -> Case:
    if options.program:
        return Case(tuple(options.program), options.ranks, options.hosts)
    # MPICH spins while it waits, so then each call takes a time slice.
    is_short = options.short or (options.family == "mpich" and options.ranks > len(os.sched_getaffinity(0)))
    command = [options.generator, "compose", str(options.seed), str(options.steps)] + ["short"] * is_short
    steps = subprocess.check_output(command, text=True, timeout=60).splitlines()
    if options.family == "mpich" and 1 < options.hosts < options.ranks:
        # After a window, the library itself would hang in MPI_Finalize in every other run.
        steps = [step for step in steps if not re.match(r"window|busy.*=get", step)]
    return Case(tuple(steps), options.ranks, options.hosts)


def layout(case: Case) -> str:
    return f"{case.ranks} ranks on " + ("one host" if case.hosts == 1 else f"{case.hosts} hosts")


def show(heading: str, text: str) -> None:
    print(heading + ":\n" + textwrap.indent(text, "    "), flush=True)


def show_shrunk(launcher: Launcher, case: Case, failure: str, seconds: int) -> None:
    # A small program may leave the witness nothing to count, and each hang costs the whole patience.
    hasty = dataclasses.replace(launcher, checks=(), patience=min(launcher.patience, 4))
    failures = {case: failure}

    def still_fails(candidate: Case) -> bool:
        failures[candidate] = hasty.failure(candidate)
        return bool(failures[candidate]) and not hasty.plain().failure(candidate)

    suspect = re.search(r"^rank \d+, step (\d+)", failure, re.MULTILINE)
    case = shrink(case, int(suspect[1]) if suspect else 0, still_fails, seconds)
    show(f"shrunk to {len(case.steps)} of the steps, with {layout(case)}", "\n".join(case.steps))
    show("which fails with", failures[case])
    show("this repeats it", shlex.join(dataclasses.replace(launcher, checks=()).command(case)))


def main() -> int:
    options = parse_arguments()
    checks = ["--ran", options.ran] * bool(options.ran) + ["--report", options.report] * bool(options.report)
    launcher = Launcher(os.path.abspath(options.sidelane), options.family, options.mpirun,
                        os.path.abspath(options.generator), options.patience, tuple(checks), options.nic)
    case = compose(options)
    source = "the program" if options.program else f"seed {options.seed}"
    name = f"{source}, {options.family}, {layout(case)}"
    failure = launcher.failure(case)
    if not failure:
        print(f"{name}: passed")
        return PASSED
    if plain_failure := launcher.plain().failure(case):
        show(f"{name}: the plain library fails too", plain_failure)
        return PLAIN_FAILS
    show(f"{name}: FINDING", failure)
    show_shrunk(launcher, case, failure, options.shrink_seconds)
    return FINDING


if __name__ == "__main__":
    sys.exit(main())
