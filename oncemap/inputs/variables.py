"""Which environment variables count, and their states."""

import os
import re
from collections.abc import Mapping

from oncemap._digests import digest_of

ALL = "*"  # the name for every variable, once code has gone through them
_UNSET = "unset"
_latest: tuple[object, Mapping[str, str]] = None, {}
_CREDENTIAL = re.compile(
    r"(^|_)(AUTH|CREDENTIALS?|PASS|PASSWD|PASSWORD|SECRET|APIKEY)(_|$)"
    r"|(?<!SORT)(?<!GROUP)(?<!JOIN)(?<!TEXT)(?<!LABEL)(?<!PRIMARY)(?<!PARTITION)_KEY(_ID)?$"
    r"|(?<!BOS)(?<!EOS)(?<!PAD)(?<!SEP)(?<!UNK)(?<!MASK)(?<!STOP)(?<!START)(?<!END)_TOKEN$",
    re.I,
)
_SCHEDULER = re.compile(
    r"(SLURMD?|PBS|LSB|LSF|SGE|TORCHELASTIC|KUBERNETES|OMPI|PMIX?|AWS_BATCH|AIRFLOW_CTX)_"
    r"|(JOB_ID|(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_ADDR|MASTER_PORT|HOSTNAME)$"
)
# These say where and how a process runs: its shell, screen, threads, devices, folders and route to the network.
_CIRCUMSTANCE = re.compile(
    r"(ONCEMAP|PYTEST|SSH|SSL|XDG|TERM|TMUX|VSCODE|JPY|CONDA|DBUS|RAY|DASK|LOKY|MALLOC|TQDM)(_|$)|PYTHON[A-Z]*$"
    r"|(_|OLDPWD|PWD|SHLVL|SHELL|PATH|HOME|USER|LOGNAME|USERPROFILE|VIRTUAL_ENV|TMPDIR|TE?MP|DISPLAY|WINDOWID)$"
    r"|(COLUMNS|LINES|(NO_|FORCE_|CLI)?COLOR(TERM)?|LS_COLORS|TOKENIZERS_PARALLELISM)$"
    r"|.*(_THREADS|_VISIBLE_DEVICES|_CA_BUNDLE|(?i:_proxy))$"
)
_WINDOWS_CIRCUMSTANCE = re.compile(
    r"(WT|PROCESSOR|EFC|FPS_BROWSER)_|(COMMON)?PROGRAM(DATA|FILES|W6432)|USERDOMAIN"
    r"|((LOCAL)?APPDATA|HOME(DRIVE|PATH)|SYSTEM(DRIVE|ROOT)|WINDIR|COMSPEC|PATHEXT|PROMPT|PSMODULEPATH)$"
    r"|((CLIENT|COMPUTER|SESSION|USER)NAME|LOGONSERVER|NUMBER_OF_PROCESSORS)$"
)


def snapshot() -> Mapping[str, str]:
    """The environment as it is now. It is decoded again only after a change."""
    global _latest
    stored, (stored_before, decoded) = getattr(os.environ, "_data", None), _latest
    if stored is None:
        return dict(os.environ)
    if stored != stored_before:
        stored = stored.copy()
        decoded = {os.environ.decodekey(name): os.environ.decodevalue(value) for name, value in stored.items()}
        _latest = stored, decoded
    return decoded


def is_schedulers(name: str) -> bool:
    return bool(_SCHEDULER.match(name))


def counts(name: str, for_library: bool) -> bool:
    """Code of the user's that reads its rank, say, may well compute by it. A library only places its work."""
    if _CREDENTIAL.search(name):
        return False
    return not (for_library and (is_schedulers(name) or _is_circumstance(name)))


def _is_circumstance(name: str) -> bool:
    return bool(_CIRCUMSTANCE.match(name) or (os.name == "nt" and _WINDOWS_CIRCUMSTANCE.match(name.upper())))


def state(name: str, environment: Mapping[str, str]) -> str:
    if name == ALL:
        return digest_of(sorted(item for item in environment.items() if counts(item[0], for_library=True)))
    name = name.upper() if os.name == "nt" else name  # as a snapshot has it
    return digest_of(environment[name]) if name in environment else _UNSET
