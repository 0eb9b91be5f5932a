"""Sending ``init`` and a job to another process, with the values that were set on the user's modules at run time.

It imports nothing heavy, since ``init`` comes before every library.
"""

import enum
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import FunctionType, MappingProxyType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from oncemap._errors import OncemapError
from oncemap.engine.outside.watcher import run_init
from oncemap.engine.workers import settings, ties
from oncemap.engine.workers.importable import forget_stand_ins, is_importable, others_by_value, unfinished
from oncemap.engine.workers.pickling import Members, Unsendable, dumps, send
from oncemap.engine.wrapper import recipe
from oncemap.fingerprint import Recipe, key, module_values, recipe_key
from oncemap.fingerprint.slots.tables import Fill
from oncemap.inputs.input import Input

if TYPE_CHECKING:
    from oncemap.engine.call.job import Job

_REMEDY = (
    'Use threads, which share it: workers=oncemap.Workers(count, kind="thread").\n'
    "  Or make it in `init`, or at the top of an imported module, so that each worker has its own."
)
_THIS_PROCESS = os.urandom(16)


class _Setting(NamedTuple):
    """An attribute of a module or class. The owner and the value are pickled."""

    owner: bytes
    name: str
    key: str | None
    value: bytes

    @property
    def assignment(self) -> object:
        return self.owner, self.name, self.key


class Package(NamedTuple):
    sender: tuple[bytes, int]
    init: bytes
    init_settings: list[_Setting]
    job: bytes
    job_settings: list[_Setting]
    libraries: settings.Settings
    project: str
    ranks: Mapping[str, str | None]

    @property
    def is_in_sender(self) -> bool:
        """Whether it has not left the process that packed it."""
        return self.sender == (_THIS_PROCESS, os.getpid())

    @property
    def init_digest(self) -> str:
        parts = self.init, *(part for one in self.init_settings for part in (one.owner, one.name.encode(), one.value))
        return " ".join(map(xxh3_128_hexdigest, parts))

    @property
    def assignments(self) -> set[object]:
        """All that its job would have set on modules, classes and libraries."""
        return {*(setting.assignment for setting in self.job_settings), *self.libraries.assignments}


@others_by_value()
def pack(job: "Job", init: Callable[[], object] | None = None) -> Package:
    reach = job.key._reach
    libraries = settings.pack(reach, job.checker.options)
    if reach.fills:  # a worker gets them filled, and was not there to see how
        job = job._replace(key=recipe_key(job.checker.recipe, warn=False, fills=()))
    options = job.options | {"workers": None, "refresh": False}
    job = job._replace(options=options, checker=None, streamed=None)  # type: ignore[arg-type]
    used_by_init, used_by_job = [], module_values(recipe(job.function, job.options))
    with suppress(OncemapError):  # unlike the function, it need not have a key
        used_by_init = module_values(Recipe(init))
    stood_in_for = [sys.modules[name] for name in sorted(unfinished())]
    init_data = send((init, stood_in_for), {"init": init}, _REMEDY, _by_module(used_by_init))
    roots = {job.name: job.function, f"{job.name} -> fn_kwargs": job.options["fn_kwargs"]}
    job_data = send((job, init, stood_in_for), roots, _REMEDY, _by_module(used_by_job))
    init_settings = list(_settings(used_by_init))
    sent = {(one.owner, one.name) for one in init_settings}
    job_settings = [one for one in _settings(used_by_job) if (one.owner, one.name) not in sent]
    sender = _THIS_PROCESS, os.getpid()
    return Package(sender, init_data, init_settings, job_data, job_settings, libraries, reach.project, reach.ranks)


class Arrival(NamedTuple):
    """A job in a worker, before it has been checked."""

    job: "Job"
    read_by_init: list[Input]
    settings: Mapping[str, object]  # as the sender's key has them
    project: str  # likewise
    ranks: Mapping[str, str | None]  # likewise
    options: Mapping[str, Any] = MappingProxyType({})  # of libraries, to put in force while calls run
    lacking: Sequence[str] = ()  # the settings that could not be made as the sender's
    fills: Sequence[Fill] = ()  # a forked worker has its parent's
    assigned: frozenset[object] = frozenset()  # those of the package's assignments that may have changed something
    referents: Sequence[object] = ()  # what the job refers to weakly


class Start(NamedTuple):
    """An ``init`` that has run."""

    init: Callable[[], object] | None
    read_by_init: list[Input]
    referents: list[object]  # what it refers to weakly
    used_network: bool


def start(package: Package) -> Start:
    forget_stand_ins()  # an earlier job's
    if not package.is_in_sender:
        _apply(package.init_settings)
    init, _ = pickle.loads(package.init)
    files, used_network = run_init(init) if init else ([], False)
    return Start(init, files, ties.take_referents(), used_network)


def unpack(package: Package, started: Start | None = None) -> Arrival:
    """Run ``init`` unless it has run, and only then load the job. The function sees the globals that it has set."""
    init, read_by_init, referents, _ = started or start(package)
    options = settings.apply(package.libraries, is_in_sender=package.is_in_sender)
    changed = [] if package.is_in_sender else _apply(package.job_settings)
    assigned = frozenset({*(setting.assignment for setting in changed), *package.libraries.assignments})
    job, init_copy, _ = pickle.loads(package.job)
    # A script's functions travel by value, and share their globals only with those in the same pickle.
    init_globals, job_globals = (getattr(getattr(one, "func", one), "__globals__", {}) for one in (init, init_copy))
    if init_globals is not job_globals:
        job_globals.update({name: value for name, value in init_globals.items() if not _is_scripts_code(value)})
    lacking = settings.lacking(package.libraries)
    as_keyed = package.libraries.in_key, package.project, package.ranks
    referents = [*referents, *ties.take_referents()]
    return Arrival(job, read_by_init, *as_keyed, options, lacking, assigned=assigned, referents=referents)


def _is_scripts_code(value: object) -> bool:
    """It came by value, so its module is not here."""
    return isinstance(value, FunctionType | type) and value.__module__ not in sys.modules.keys() - {"__main__"}


def _apply(sent: list[_Setting]) -> list[_Setting]:
    """Only the values that differ are set: a copy of a sentinel, say, would no longer be the default that it was."""
    values: dict[bytes, object] = {}
    changed = []
    for setting in sent:
        owner = pickle.loads(setting.owner)
        if setting.key is None or setting.name not in vars(owner) or _key(vars(owner)[setting.name]) != setting.key:
            if setting.value not in values or len(setting.value) < 64:  # two empty lists are not one
                values[setting.value] = pickle.loads(setting.value)
            setattr(owner, setting.name, values[setting.value])
            changed.append(setting)
    return changed


def _key(value: object) -> str | None:
    with suppress(OncemapError):
        return str(key([value]))  # in a list, so that all of a callable counts
    return None


def _by_module(used: list[tuple[object, str]]) -> Members:
    members: dict[str, list[str]] = {}
    for owner, name in used:
        if isinstance(owner, ModuleType):
            members.setdefault(owner.__name__, []).append(name)
    return members


def _settings(used: list[tuple[object, str]]) -> Iterator[_Setting]:
    for owner, name in used:
        value = vars(owner).get(name)
        if name in vars(owner) and _is_imported(owner) and not _is_defined_by_import(owner, name, value):
            with suppress(Unsendable):
                yield _Setting(dumps(owner), name, _key(value), dumps(value))


def _is_imported(owner: Any) -> bool:
    """cloudpickle sends all else by value, as it is now."""
    if isinstance(owner, ModuleType):
        return is_importable(owner.__name__) and sys.modules.get(owner.__name__) is owner
    return is_importable(owner.__module__) and "<locals>" not in owner.__qualname__ and not issubclass(owner, enum.Enum)


def _is_defined_by_import(owner: Any, name: str, value: Any) -> bool:
    """Whether this is code that the import defines, rather than a value that could have been set."""
    home = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
    if isinstance(owner, type) and hasattr(type(value), "__get__"):
        return getattr(value, "__module__", home) == home
    place = getattr(value, "__module__", None), getattr(value, "__name__", None)
    defined = callable(value) and place == (home, name)
    return defined or (name.startswith("__") and name.endswith("__"))
