"""The states of generators of random numbers, whichever library they are from."""

import copy
import random
import sys
from typing import Any

_CLASSES = (("numpy.random", "Generator"), ("numpy.random", "BitGenerator"), ("numpy.random", "RandomState"))


def is_generator_class(cls: type) -> bool:
    if issubclass(cls, random.Random):
        return not issubclass(cls, random.SystemRandom)
    known = (
        vars(sys.modules[module]).get(name)
        for module, name in (*_CLASSES, ("torch", "Generator"))
        if module in sys.modules
    )
    return any(base and issubclass(cls, base) for base in known)


def state_of(generator: Any) -> Any:
    """A copy of the state, made of values that JSON can hold."""
    if isinstance(generator, random.Random):
        version, words, gauss = generator.getstate()
        return [version, list(words), gauss]
    if _is_torchs(generator):
        return bytes(generator.get_state().tolist()).hex()
    if hasattr(generator, "get_state"):
        return _plain(generator.get_state(legacy=False))
    return _plain(getattr(generator, "bit_generator", generator).state)


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    elif _is_torchs(generator):
        torch = sys.modules["torch"]
        generator.set_state(torch.frombuffer(bytearray.fromhex(state), dtype=torch.uint8))
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        getattr(generator, "bit_generator", generator).state = state


def as_it_was(generator: Any, state: Any) -> Any:
    """A generator like this one in all but how far it has been drawn from."""
    if state_of(generator) == state:
        return generator
    earlier = copy.deepcopy(generator)
    set_state(earlier, state)
    return earlier


def _is_torchs(generator: Any) -> bool:
    return hasattr(generator, "initial_seed")


def _plain(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _plain(part) for name, part in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state
