"""The generators of random numbers that a step may draw from: the three global ones, and those that it captures."""

import json
import random
import re
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

from oncemap._digests import digest_of
from oncemap._lazy import lazy
from oncemap.fingerprint import Reach
from oncemap.fingerprint.generators import set_state, state_of
from oncemap.fingerprint.settings import statements
from oncemap.inputs.input import Input

GLOBAL = ("random", "numpy.random", "torch")
UNSEEDED = "unseeded"
ANY_START = "any"  # the calls seed it themselves, or its start is in the key
_SEEDS_ALL = re.compile(r"(?<!random)\.(set_seed|set_random_seed|seed_everything|seed_all)$")
_TORCHS_OWN_SEED = 67280421310721
_LONGEST_CHOSEN_SEED = 2**48  # PyTorch picks 64 random bits for itself
_restored: set[str] = set()  # a hit has put these where a seeded loop left them


class Draws:
    """Make it before the first call."""

    def __init__(self, reach: Reach, is_ignored: bool) -> None:
        self._is_ignored = is_ignored
        self._generators = {} if is_ignored else _loaded()
        self._was_seeded = {name for name, generator in self._generators.items() if _shows_a_seed(name, generator)}
        self._start = {name: state_of(generator) for name, generator in self._generators.items()}
        alike: Counter[str] = Counter()
        for generator in reach.generators:  # each is known by its start, which is the same in any process
            digest = digest_of(state := state_of(generator))[:8]
            alike[digest] += 1
            name = f"generator {digest}-{alike[digest]}"
            self._generators[name], self._start[name] = generator, state

    @property
    def captured_starts(self) -> dict[int, Any]:
        return {id(self._generators[name]): state for name, state in self._start.items() if name not in GLOBAL}

    def states(self) -> dict[str, Any]:
        return {name: state_of(generator) for name, generator in self._generators.items()}

    def drawn(self) -> set[str]:
        """The generators that have moved on."""
        moved = {name for name, state in self.states().items() if state != self._start[name]}
        newly_loaded = {} if self._is_ignored else _loaded()
        return moved | {
            name for name in newly_loaded.keys() - self._start.keys() if _was_used(name, newly_loaded[name])
        }

    def start_of(self, name: str) -> str:
        """The state of a global generator, as an input. Without a seed, any sample is as right as any other."""
        is_seeded = name in self._was_seeded or name in _restored or (name == "random" and self._is_random_seeded)
        return digest_of(self._start[name]) if is_seeded and name in self._start else UNSEEDED

    @lazy
    def _is_random_seeded(self) -> bool:
        """It shows no sign of that itself. A library that has seeded NumPy for the user has seeded it too."""
        calls = statements.in_users_code().seeding_calls
        by_library = "numpy.random" in self._was_seeded and "numpy.random.seed" not in calls
        return by_library or any(
            call in ("random.seed", "random.setstate") or _SEEDS_ALL.search(call) for call in calls
        )

    def in_order(self, drawn: Iterable[str], exempt: Iterable[str]) -> set[str]:
        """Those whose draws make each call depend on the calls before it."""
        return {name for name in set(drawn) - set(exempt) if name not in GLOBAL or self.start_of(name) != UNSEEDED}

    def unseeded(self, drawn: Iterable[str]) -> list[Input]:
        """Such samples must not be served once there is a seed."""
        names = GLOBAL if self._is_ignored else sorted(set(drawn) & set(GLOBAL))
        return [Input("generator", name, UNSEEDED) for name in names if self.start_of(name) == UNSEEDED]

    def ends(self, names: Iterable[str], self_seeded: Iterable[str] = ()) -> list[Input]:
        """Each generator's start, with where it is now, so that a hit can leave it there."""
        starts = {name: self.start_of(name) if name in GLOBAL else ANY_START for name in names}
        starts |= dict.fromkeys(self_seeded, ANY_START)
        generators = {} if self._is_ignored else _loaded()
        generators |= self._generators
        return [
            Input("generator", name, start, json.dumps(state_of(generators[name])))
            for name, start in sorted(starts.items())
            if name in generators
        ]

    def rewind(self) -> None:
        for name in self.drawn() & self._start.keys():
            set_state(self._generators[name], self._start[name])

    def move_on(self, inputs: Iterable[Input]) -> None:
        """Leave the generators where the calls that are being reused did."""
        for seen in inputs:
            if seen.aspect == "generator" and seen.note and seen.path in self._generators:
                set_state(self._generators[seen.path], json.loads(seen.note))
                if seen.path == "numpy.random":
                    _restored.add(seen.path)


def _loaded() -> dict[str, Any]:
    numpy, torch = sys.modules.get("numpy.random.mtrand"), sys.modules.get("torch")
    found = random._inst, getattr(numpy, "_rand", None), getattr(torch, "default_generator", None)
    return {name: generator for name, generator in zip(GLOBAL, found, strict=True) if generator is not None}


def _shows_a_seed(name: str, generator: Any) -> bool:
    if name == "torch":
        return _TORCHS_OWN_SEED != generator.initial_seed() < _LONGEST_CHOSEN_SEED  # type: ignore[no-any-return]
    return name == "numpy.random" and generator._bit_generator.seed_seq is None


def _was_used(name: str, generator: Any) -> bool:
    """Whether one that was made during the calls differs from a new one with its seed."""
    if name == "torch":
        fresh = type(generator)().manual_seed(generator.initial_seed())
    else:
        bits = generator._bit_generator
        generator, fresh = bits, type(bits)(bits.seed_seq)
    return bool(state_of(generator) != state_of(fresh))
