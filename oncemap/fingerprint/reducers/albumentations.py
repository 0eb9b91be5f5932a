"""Albumentations: a transform by its options, and by its generators only where a seed decides its result."""

import random
from importlib import import_module
from typing import Any

from oncemap.fingerprint.reducers.parts import Parts, without

_GENERATORS = ("random_generator", "py_random")
_LONGEST_CHOSEN_SEED = 96  # in bits; the system gives 128
# Apart from the draw that settles whether they apply, these draw nothing.
_FIXED = (
    *("CenterCrop", "Compose", "Crop", "FromFloat", "HorizontalFlip", "InvertImg", "NoOp", "Normalize", "Pad"),
    *("Resize", "Sequential", "ToFloat", "ToGray", "ToRGB", "ToTensor3D", "ToTensorV2", "Transpose", "VerticalFlip"),
)


def _transform(transform: Any) -> Parts:
    own = vars(transform)
    last_call = ("_images_was_list", "_masks_was_list", *(() if own.get("replay_mode") else ["params"]))
    parts = without(transform, (name for name in last_call if name in own))
    if "_key2func" in own:  # filled in the order of a set
        parts.members["_key2func"] = dict(sorted(own["_key2func"].items()))
    if _is_unseeded(transform) or _is_fixed(transform):
        parts.members |= dict.fromkeys(_GENERATORS)
    return parts


def _is_unseeded(transform: Any) -> bool:
    """Without a seed, any sample is as right as any other. `set_random_state` gives one and leaves `seed` unset."""
    own = vars(transform)
    bits = getattr(own.get("random_generator"), "bit_generator", None)
    entropy = getattr(getattr(bits, "seed_seq", None), "entropy", None)
    return own.get("seed") is None and type(entropy) is int and entropy.bit_length() > _LONGEST_CHOSEN_SEED


def _is_fixed(transform: Any) -> bool:
    cls = type(transform)
    if not cls.__module__.startswith("albumentations.") or transform.p not in (0, 1):
        return False
    if cls.__name__ in ("LongestMaxSize", "SmallestMaxSize"):  # these choose among several sizes
        return not isinstance(transform.max_size, list | tuple)
    if cls.__name__ == "PadIfNeeded":
        return bool(transform.position != "random")
    return cls.__name__ in _FIXED


def _pickle(transform: Any) -> Any:
    """Copies of a generator that has no seed would give every worker the same samples."""
    if not _is_unseeded(transform):
        return NotImplemented
    return object.__new__, (type(transform),), vars(transform), None, None, _restore_unseeded


def _restore_unseeded(transform: Any, state: dict[str, Any]) -> None:
    fresh = import_module("numpy.random").default_rng(), random.Random()
    vars(transform).update(state | dict(zip(_GENERATORS, fresh, strict=True)))


_BASES = ("albumentations.BasicTransform", "albumentations.BaseCompose")
REDUCERS = {
    **dict.fromkeys(_BASES, _transform),
    **{f"pickle of {base}": _pickle for base in _BASES},
    # It notes the form in which boxes and labels came, to give them back in it.
    "albumentations.DataProcessor": lambda processor: without(processor, ("is_sequence_input", "label_manager")),
}
