"""Runs a generated program through tests/launch, with or without Sidelane."""
import dataclasses
import pathlib
import re
import subprocess
import sys

HERE = pathlib.Path(__file__).resolve().parent
WITHOUT_SIDELANE = str(HERE / "without-sidelane")
SKIPPED, TIMED_OUT = 77, 124

# What keeps a plain library clear of its own faults; docs/contributing/testing.md lists them.
LIBRARY_SETTINGS = {
    "openmpi": ["OMPI_MCA_osc=^ucx"],
    "mpich": ["MPIR_CVAR_DEVICE_COLLECTIVES=none", "MPIR_CVAR_REDUCE_INTRA_ALGORITHM=binomial",
              "MPIR_CVAR_ALLGATHERV_INTRA_ALGORITHM=brucks"],
}


@dataclasses.dataclass(frozen=True)
class Case:
    steps: tuple[str, ...]
    ranks: int
    hosts: int


@dataclasses.dataclass(frozen=True)
class Outcome:
    failure: str  # empty if the job has passed
    results: list[str]  # a hash from each rank


@dataclasses.dataclass(frozen=True)
class Launcher:
    sidelane: str
    family: str
    mpirun: str
    generator: str
    patience: int
    checks: tuple[str, ...] = ()  # options of tests/launch
    nic: bool = False

    def plain(self) -> "Launcher":
        return dataclasses.replace(self, sidelane=WITHOUT_SIDELANE, checks=(), nic=False)

    def command(self, case: Case) -> list[str]:
        return [str(HERE.parent / "launch"), self.sidelane, self.family, self.mpirun, str(case.ranks),
                *(["--hosts", str(case.hosts)] if case.hosts > 1 else []),
                *(self.checks or ["--report", "none"]),
                *(["--engine", "nic", "--may-say", "the card does not run it"] if self.nic else []),
                f"GENERATOR_SECONDS={self.patience}", *LIBRARY_SETTINGS[self.family],
                self.generator, "run", *case.steps]

    def run(self, case: Case) -> Outcome:
        # The ranks have time limits of their own. This one is for MPI_Init and the launcher.
        limit = 30 + self.patience * (1 + len(case.steps) // 4)
        job = subprocess.run(["timeout", "--kill-after=10", str(limit), *self.command(case)], check=False,
                             stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                             text=True, errors="replace")
        if job.returncode == SKIPPED:
            sys.exit(SKIPPED)
        results = sorted(re.findall(r"rank \d+ has results \w+", job.stdout))
        # Over TCP, MPICH before 4.2 may hang at the very end. Sidelane prevents that, so it has no excuse.
        is_excused = (self.sidelane == WITHOUT_SIDELANE and self.family == "mpich" and case.hosts > 1
                      and "MPI_Finalize: hangs" in job.stdout)
        if (job.returncode == 0 or is_excused) and len(results) == case.ranks:
            return Outcome("", results)
        ending = f"no end within {limit} s" if job.returncode == TIMED_OUT else f"status {job.returncode}"
        return Outcome(f"{cause(job.stdout)}\n{ending}".strip(), results)

    def failure(self, case: Case) -> str:
        """Runs it twice, and returns what went wrong."""
        first = self.run(case)
        if first.failure:
            return first.failure
        second = self.run(case)
        return second.failure or ("two runs gave other bits" if first.results != second.results else "")


def cause(output: str) -> str:
    """The few lines that tell most. When one rank fails, the others may hang at any step, so they go last."""
    lines = [line for line in output.splitlines() if re.search(r"\w", line) and "has results" not in line]
    patterns = r"^rank \d(?!.*hangs$)", r"^sidelane", r"^rank \d.*hangs$"
    telling: list[str] = []
    for pattern in patterns:
        telling += [line for line in lines if re.search(pattern, line)][:2]
    return "\n".join(telling or lines[-6:])
