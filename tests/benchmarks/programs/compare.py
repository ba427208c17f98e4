#!/usr/bin/env python3
"""Runs real MPI programs plain and with Sidelane, in turn, and compares their results and their times."""

import argparse
import dataclasses
import math
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

INPUTS = Path(__file__).resolve().parent
ENVIRONMENT = {
    **os.environ,
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "WM_PROJECT_DIR": "/usr/share/openfoam",
}


@dataclasses.dataclass
class Program:
    prepare: str  # a shell command, in a copy of the program's inputs; $RANKS is set
    command: str
    result: str  # a pattern whose groups, in its last match, are the numbers that must agree


PROGRAMS = {
    "cp2k": Program("true", "cp2k.psmp -i water.inp", r"ENERGY\| .*: +(\S+)"),
    "qe": Program("ld1.x <si.ld1", "pw.x -in si.in", r"!\s+total energy\s+=\s+(\S+)"),
    "openfoam": Program(
        'echo "numberOfSubdomains $RANKS; method simple; coeffs { n ($RANKS 1 1); }"'
        " >>system/decomposeParDict && blockMesh && decomposePar",
        "icoFoam -parallel",
        r"Courant Number mean: (\S+) max: (\S+)",
    ),
    "petsc": Program(
        "mpicc.openmpi -O2 /usr/share/petsc/*/share/petsc/examples/src/ksp/ksp/tutorials/ex45.c -o ex45"
        " $(pkg-config --cflags --libs PETSc) -lm",
        "./ex45 -options_file options",
        r"iterations (\d+)\s+Residual norm (\S+)",
    ),
    "lammps": Program("true", "lmp -in in.salt -log none", r"(\S+) +(\S+) +(\S+) *\nLoop time"),
}


@dataclasses.dataclass
class Run:
    result: list[float]
    seconds: float


def output_of(command: list[str], directory: Path, **settings: str) -> str:
    done = subprocess.run(
        ["timeout", "-k", "3", "600", *command],
        cwd=directory,
        env={**ENVIRONMENT, **settings},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        output = (done.stdout + done.stderr)[-2000:]
        sys.exit(f"{shlex.join(command)} ended with status {done.returncode}:\n{output}")
    return done.stdout


def run(program: Program, launcher: list[str], directory: Path) -> Run:
    start = time.monotonic()
    output = output_of([*launcher, *shlex.split(program.command)], directory, SIDELANE_STRICT="1")
    seconds = time.monotonic() - start
    matches = list(re.finditer(program.result, output))
    if not matches:
        sys.exit(f"{program.command} printed no result:\n{output[-2000:]}")
    return Run([float(number) for number in matches[-1].groups()], seconds)


def spread(samples: list[float]) -> str:
    return f"{statistics.median(samples):.2f} ({min(samples):.2f}-{max(samples):.2f})"


def compare(name: str, launchers: list[list[str]], ranks: int, repeats: int) -> bool:
    program = PROGRAMS[name]
    runs: list[list[Run]] = [[], []]
    with tempfile.TemporaryDirectory() as work:
        directory = Path(shutil.copytree(INPUTS / name, Path(work) / name))
        output_of(["bash", "-c", program.prepare], directory, RANKS=str(ranks))
        for repeat in range(repeats):
            for side in (repeat % 2, 1 - repeat % 2):
                runs[side].append(run(program, launchers[side], directory))

    pairs = [pair for each in runs[1] for pair in zip(each.result, runs[0][0].result)]
    agree = all(math.isclose(got, expected, rel_tol=1e-6) for got, expected in pairs)
    plain, ours = ([each.seconds for each in side] for side in runs)
    print(f"{name:10}{'agree' if agree else 'DIFFER':9}{spread(plain):>22}{spread(ours):>22}"
          f"{statistics.median(ours) / statistics.median(plain):7.2f}", flush=True)
    return agree


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench-programs", description=__doc__)
    parser.add_argument("--sidelane", required=True, help=argparse.SUPPRESS)
    parser.add_argument("programs", nargs="*", help=f"of {', '.join(PROGRAMS)} (default: all)")
    parser.add_argument("-n", "--ranks", type=int, default=2)
    parser.add_argument("-r", "--repeats", type=int, default=5)
    parser.add_argument("--launcher", help="what starts the ranks (default: mpirun, binding to cores)")
    options = parser.parse_args()
    if unknown := set(options.programs) - set(PROGRAMS):
        parser.error(f"no such program: {', '.join(unknown)}")
    if options.ranks < 2 or options.repeats < 1:
        parser.error("it takes at least 2 ranks and 1 repeat")

    launcher = shlex.split(options.launcher or f"mpirun.openmpi -n {options.ranks} --bind-to core")
    print(f"Seconds on {options.ranks} ranks: the median of {options.repeats} runs, and their range")
    print(f"{'':10}{'results':9}{'plain':>22}{'with Sidelane':>22}{'ratio':>7}")
    verdicts = [
        compare(name, [launcher, [*launcher, options.sidelane, "run"]], options.ranks, options.repeats)
        for name in options.programs or PROGRAMS
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
