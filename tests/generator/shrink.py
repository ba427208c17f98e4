"""Makes a failing case smaller for as long as it still fails."""
import dataclasses
import time
from collections.abc import Callable, Iterator

from job import Case

Test = Callable[[Case], bool]


def fewer_steps(case: Case) -> Iterator[Case]:
    """Keeps only a part, or leaves one out: first halves, and at last single steps."""
    steps = case.steps
    size = len(steps)
    while size > 1:
        size = (size + 1) // 2
        starts = range(0, len(steps), size)
        yield from (dataclasses.replace(case, steps=steps[start:start + size]) for start in starts)
        yield from (dataclasses.replace(case, steps=steps[:start] + steps[start + size:]) for start in starts)


def fewer_ranks(case: Case) -> Iterator[Case]:
    for ranks, hosts in (2, 1), (3, 1), (case.ranks, 1), (2, 2), (4, 2):
        if ranks <= case.ranks and hosts <= case.hosts:
            yield dataclasses.replace(case, ranks=ranks, hosts=hosts)


def simpler_options(step: str) -> Iterator[str]:
    words = step.split()
    for place in range(1, len(words)):
        yield " ".join(words[:place] + words[place + 1:])
    for place, word in enumerate(words):
        name, _, value = word.partition("=")
        if name in ("count", "repeat", "copies", "together", "threads"):
            for smaller in int(value) // 16, int(value) // 2:
                if smaller > 1:
                    yield " ".join(words[:place] + [f"{name}={smaller}"] + words[place + 1:])


def simpler_steps(case: Case) -> Iterator[Case]:
    for place, step in enumerate(case.steps):
        for simpler in simpler_options(step):
            yield dataclasses.replace(case, steps=case.steps[:place] + (simpler,) + case.steps[place + 1:])


def shrink(case: Case, suspect: int, still_fails: Test, seconds: int) -> Case:
    """`suspect` is the number of the step that failed, from 1, or 0 if that is not known."""
    deadline = time.monotonic() + seconds
    tried = {case}

    def is_better(candidate: Case) -> bool:
        if candidate in tried or time.monotonic() > deadline:
            return False
        tried.add(candidate)
        return still_fails(candidate)

    if suspect:
        guesses = case.steps[suspect - 1:suspect], case.steps[:suspect]
        case = next(filter(is_better, (dataclasses.replace(case, steps=steps) for steps in guesses)), case)
    # Without its options, a step may no longer need the `make` before it.
    for candidates in fewer_steps, fewer_ranks, simpler_steps, fewer_steps:
        while better := next(filter(is_better, candidates(case)), None):
            case = better
    return case
