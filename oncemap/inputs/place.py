"""What can be asked of a file or folder, wherever it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, Literal

from xxhash import xxh3_128, xxh3_128_hexdigest

from oncemap.inputs.names import has_wildcard, public, reason

Kind = Literal["file", "folder", "special"]
MISSING = (FileNotFoundError, NotADirectoryError)


class Place(ABC):
    """A place that is not there raises one of ``MISSING``. Any other OSError means that nobody knows."""

    def __init__(self, path: str) -> None:
        self.path = path  # as it was spelt, so perhaps with credentials

    @property
    def name(self) -> str:
        """Safe to show and to store."""
        return public(self.path)

    @abstractmethod
    def kind(self) -> Kind: ...

    @abstractmethod
    def open(self) -> BinaryIO: ...

    @abstractmethod
    def file_digest(self, seed: int = 0) -> str:
        """The digest of a file's content. The file is read only if its stamp is new."""

    @abstractmethod
    def files(self, hidden: bool) -> Iterator[tuple[str, "Place"]]:
        """All but the folders beneath a folder, each with its name from there. Without ``hidden``, some may be left."""

    @abstractmethod
    def matches(self) -> Iterator[tuple[str, "Place"]]:
        """The files and folders that this matches as a glob, each with its name below the glob's fixed part."""

    def etag(self) -> str | None:
        """What a server says of a file's content, if that can be trusted to change with it."""
        return None

    def names(self) -> list[str]:
        """Those of the files beneath a folder, or of all that a glob matches."""
        return sorted(name for name, _ in (self.matches() if has_wildcard(self.path) else self.files(hidden=True)))

    def digest(self) -> str:
        """The digest of a file's content, or of the names and contents in a folder."""
        if (kind := self.kind()) == "special":
            raise OSError("it is neither a regular file nor a folder")
        return self.file_digest() if kind == "file" else _listing_digest(self.files(hidden=True))

    def tree_digest(self) -> str:
        """The same, or that of all that a glob matches. A name that exists is never taken for a glob."""
        try:
            return self.digest()
        except MISSING:
            with _inside():
                matches = list(self.matches()) if has_wildcard(self.path) else []
            if not matches:
                raise
        return _listing_digest(matches)


@contextmanager
def _inside() -> Iterator[None]:
    """An error about one part says nothing of the whole, which is neither missing nor closed."""
    try:
        yield
    except OSError as error:
        raise OSError(f"{error.filename}: {reason(error)}" if error.filename else reason(error)) from None


def _listing_digest(places: Iterable[tuple[str, Place]]) -> str:
    """A part that is closed to us is closed to a step too. It counts as that, and the others by their content."""
    digests, refusals = [], []
    with _inside():
        for name, place in places:
            try:
                if place.kind() != "special":
                    digests.append((name, place.digest()))
            except PermissionError as error:
                digests.append((name, "closed"))
                refusals.append(error)
    if refusals and len(refusals) == len(digests):
        raise refusals[0]
    return xxh3_128_hexdigest(ascii(sorted(digests)).encode(), seed=1)


def read_digest(read: Callable[[int], bytes], seed: int) -> str:
    hasher = xxh3_128(seed=seed)
    while block := read(1 << 20):
        hasher.update(block)
    return hasher.hexdigest()


def split_glob(glob: str, is_folder: Callable[[str], bool]) -> tuple[str, str]:
    """The leading folders, where brackets in one that exists are part of its name, and the pattern under them."""
    root = ""
    for folder in glob.split("/")[:-1]:
        if has_wildcard(folder) and not is_folder(root + folder):
            break
        root += folder + "/"
    return root, glob[len(root) :]
