"""Programs with data from Hypothesis, which runs on the engine's side: the project need not have it."""

import tempfile
from collections.abc import Sequence
from typing import Any

from mini_ork.certify.programs import Program, ProgramCall, ProgramStep, leaves, parts, rebuilt

_EXAMPLES = 40
_SEEDS = 4


def generated(seeds: Sequence[Program]) -> list[tuple[Program, Program]]:
    """Pairs of a seed, and a program of its form with other data."""
    from hypothesis import HealthCheck, Phase, configuration, given, settings, strategies

    seeds = [seed for seed in seeds if 0 < len(leaves(seed)) < 40][:_SEEDS]
    found: list[tuple[Program, Program]] = []
    with tempfile.TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        quiet = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

        @settings(quiet, max_examples=_EXAMPLES, phases=[Phase.generate])
        @given(strategies.tuples(*map(_like, seeds)))
        def collect(programs: tuple[Program, ...]) -> None:
            found.extend(zip(seeds, programs, strict=True))

        collect()
    return found


def _like(value: Any) -> Any:
    from hypothesis import strategies as st

    if type(value) in (int, float):
        size = min(int(abs(value)) * 3 + 20, 10**7)
        whole = st.integers(-size if value < 0 else 0, size)
        return (
            whole if isinstance(value, int) else st.tuples(whole, st.integers(0, 99)).map(lambda n: n[0] + n[1] / 100)
        )
    if isinstance(value, str):
        return st.just(value) | st.lists(st.sampled_from(sorted({*value, "a"})), max_size=len(value) + 4).map("".join)
    if isinstance(value, list) and len(set(map(type, value))) == 1:
        return st.lists(st.one_of(*map(_like, value[:3])), max_size=len(value) + 4)
    if isinstance(value, dict):
        return st.fixed_dictionaries({key: _like(each) for key, each in value.items()})
    if isinstance(value, ProgramStep | ProgramCall | list | tuple):
        return st.tuples(*map(_like, parts(value))).map(lambda new: rebuilt(value, new))
    return st.booleans() if isinstance(value, bool) else st.just(value)
