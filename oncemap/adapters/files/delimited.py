"""CSV and TSV. A first pass over all the files decides the types, and a second converts the cells."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, count

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from oncemap._errors import InputError
from oncemap.adapters.files import layout, parts, streams
from oncemap.adapters.files.cells import nulled
from oncemap.adapters.files.dialect import Dialect
from oncemap.adapters.files.evidence import Evidence, Readings
from oncemap.adapters.files.layout import Layout
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part, excerpt
from oncemap.adapters.files.sources import Source
from oncemap.adapters.files.strays import Watch
from oncemap.adapters.files.streams import Block

_KEEP_BYTES = 64 << 20  # Cells that fit in this are parsed once.


class Reader:
    """Makes both passes over one file at a time."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._kept: dict[Source, list[Part]] = {}
        self._bytes_seen = 0

    def survey(self, source: Source) -> Evidence:
        """The first pass."""
        evidence = Evidence(self._options)
        self._kept[source] = []
        for part, shape in text_parts(source, self._options):
            see(evidence, part, shape)
            self._bytes_seen += part.table.nbytes
            if self._bytes_seen > _KEEP_BYTES:
                self._kept.pop(source, None)
            else:
                self._kept[source].append(part)
        return evidence

    def texts(self, source: Source, watches: Mapping[str, Watch]) -> Iterator[Part]:
        """The cells as text, which the watches see as they go by."""
        rows = 0
        for part in self._kept.pop(source, None) or (part for part, _ in text_parts(source, self._options)):
            for name in watches.keys() & set(part.table.column_names):
                watches[name].see(source, part.table[name], part.place, rows)
            rows += len(part.table)
            yield part

    def read(
        self, source: Source, evidence: Evidence, readings: Readings, watches: Mapping[str, Watch]
    ) -> Iterator[Part]:
        """The second pass."""
        return (typed(part, evidence, readings) for part in self.texts(source, watches))

    def place(self, source: Source, row: int) -> str:
        """Where a row is, which takes reading the file up to there."""
        for part, _ in text_parts(source, self._options):
            if row < len(part.table):
                return part.place(row)
            row -= len(part.table)
        return source.name


def see(evidence: Evidence, part: Part, shape: Layout) -> None:
    evidence.see(part, set(_names(shape)).difference(shape.names), shape.dialect.delimiter == ";")


def typed(part: Part, evidence: Evidence, readings: Readings) -> Part:
    return Part(parts.table_of(evidence.typed(part, readings), part.table.num_rows), part.place)


def _names(shape: Layout) -> list[str]:
    """A column without a name gets the one that pandas gives it, which no other column has."""

    def unnamed(index: int) -> str:
        names = (f"Unnamed: {index}" + f".{turn}" * bool(turn) for turn in count())
        return next(name for name in names if name not in shape.names)

    return [name or unnamed(index) for index, name in enumerate(shape.names)]


def text_parts(source: Source, options: Options) -> Iterator[tuple[Part, Layout]]:
    """The file's rows with every cell as text or null."""
    blocks = (_ended(block) for block in streams.lines(source, options.encoding, options.skiprows or 0))
    first = next(blocks, Block(b"", 1))
    while len(first.data) < parts.BLOCK_BYTES // 2 and (more := next(blocks, None)):
        first = Block(first.data + more.data, first.line)
    shape = layout.detect(source, first, options)
    for block in _whole_rows(source, chain([first.after(shape.start)], blocks), shape.dialect):
        yield _parse(source, block, shape, options), shape


def _ended(block: Block) -> Block:
    if block.data.endswith((b"\n", b"\r")):
        return block
    return Block(block.data.removesuffix(b"\x1a") + b"\n", block.line)  # DOS tools end a file with Ctrl-Z.


def _whole_rows(source: Source, blocks: Iterator[Block], dialect: Dialect) -> Iterator[Block]:
    """At least one block, each of whole, well-quoted rows."""
    rest = Block(b"", 1)
    waiting: list[bytes] = []
    for block in chain(blocks, [None]):
        if block is not None and rest.data:
            # Look at an open row again only when it has doubled, or a long one would take quadratic time.
            waiting.append(block.data)
            if (size := sum(map(len, waiting))) < len(rest.data) and size + len(rest.data) <= parts.MAX_ROW_BYTES:
                continue
        if rest.data or block is None:
            block, waiting = Block(b"".join([rest.data, *waiting]), rest.line), []
        end = dialect.whole_rows(block.data)
        if end or not rest.data:
            yield Block(block.data[:end], block.line)
        rest = block.after(end) if end < len(block.data) else Block(b"", block.line)
        if dialect.is_too_wide(rest.data):
            raise layout.too_wide(source, rest.line)
        if rest.data and not dialect.is_unfinished(rest.data):
            raise _bad_quote(source, rest, "text follows a closing quote, or a quote is not closed")
        if len(rest.data) > parts.MAX_ROW_BYTES:
            raise streams.too_long(source, rest.line)
    if rest.data:
        raise _bad_quote(source, rest, "a quote is never closed; the file may be cut short")


def _bad_quote(source: Source, rest: Block, cause: str) -> InputError:
    return InputError(
        f"{source.name}, line {rest.line}: {cause}: {excerpt(rest.data[:200].splitlines()[0])}. If quotes are "
        "ordinary characters here pass quoting=3; if a backslash escapes them, escapechar='\\\\'."
    )


def _parse(source: Source, block: Block, shape: Layout, options: Options) -> Part:
    if (offset := block.data.find(b"\0" * 8)) >= 0:
        raise InputError(f"{source.name}, line {block.line_at(offset)}: a run of NUL bytes; the file is damaged.")
    names = _names(shape)
    if not names:
        if block.data.strip(b'\r\n "' + shape.dialect.delimiter.encode()):
            raise InputError(f"{source.name}: no header was found among the first lines. Pass skiprows=.")
        return Part(pa.table({}), lambda row: source.name)
    fitted = partial(_fitted_rows, source, block, shape, options)
    try:
        # A block this large has a long row. If that is all delimiters, pyarrow would fill memory to refuse it.
        is_large = len(block.data) > 3 * parts.BLOCK_BYTES
        table = None if is_large else _cells(block.data, names, shape, options)
    except pa.ArrowInvalid:
        table = None
    if table is None or _has_blank_row(table):
        table = _cells(b"".join(row + b"\n" for _, row in fitted()), names, shape, options)
    columns = {name: column for name, column in zip(names, table.columns, strict=True) if options.wants(name)}
    if options.na_values:
        missing = pa.array(options.na_values)
        columns = {name: nulled(column, pc.is_in(column, missing)) for name, column in columns.items()}

    def place(row: int) -> str:
        offsets = [offset for offset, _ in fitted()]
        return f"{source.name}, line {block.line_at(offsets[row])}" if offsets else source.name

    return Part(parts.table_of(columns, table.num_rows), place)


def _cells(data: bytes, names: list[str], shape: Layout, options: Options) -> pa.Table:
    dialect = shape.dialect
    if not data:
        return pa.schema([(name, pa.string()) for name in names]).empty_table()
    # The first row is a dummy: pyarrow would take a U+FEFF at the very start for a byte-order mark.
    data = (dialect.delimiter * (len(names) - 1) + "-\n").encode() + dialect.unspaced(data)
    return pa.csv.read_csv(
        pa.BufferReader(data),
        pa.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
        pa.csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=dialect.quote or False,
            escape_char=dialect.escape or False,
            newlines_in_values=True,
            ignore_empty_lines=options.skip_blank_lines,
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            check_utf8=False,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=shape.quotes_all,
        ),
    )[1:]


def _has_blank_row(table: pa.Table) -> bool:
    blank = pa.scalar(True)
    for column in table.columns:
        blank = pc.and_(blank, pc.fill_null(pc.ascii_is_space(column), True))
        if not pc.any(blank).as_py():
            return False
    return True


def _fitted_rows(source: Source, block: Block, shape: Layout, options: Options) -> Iterator[tuple[int, bytes]]:
    """The offset and text of each row, with as many cells as the header. Slow: for faults and untidy files."""
    dialect, width = shape.dialect, len(shape.names)
    mark = dialect.delimiter.encode()
    blanks = (b"", options.quotechar.encode() * 2) if shape.quotes_all else (b"",)
    for offset, row in dialect.rows(block.data):
        found = dialect.cells(row)
        if len(found) > parts.MAX_COLUMNS:
            raise layout.too_wide(source, block.line_at(offset))
        if all(cell.strip() in blanks for cell in found):
            if options.skip_blank_lines:
                continue
            found = [b""] * width
        elif len(found) < width and (options.on_bad_lines == "pad" or not any(shape.names[len(found) :])):
            found += [b""] * (width - len(found))
        elif len(found) < width or any(cell.strip() for cell in found[width:]):
            if options.on_bad_lines == "skip":
                continue
            raise _ragged(f"{source.name}, line {block.line_at(offset)}", row, len(found), shape)
        yield offset, mark.join(found[:width])


def _ragged(place: str, row: bytes, found: int, shape: Layout) -> InputError:
    width = len(shape.names)
    cause = 'The file may be cut short; on_bad_lines="pad" fills short rows with nulls'
    if found > width:
        cause = f"Quote cells that hold {shape.dialect.delimiter!r}, or pass the right delimiter="
    return InputError(
        f"{place}: {excerpt(row)} has {found} cell{'s' * (found != 1)}, but the header {excerpt(shape.names)} has "
        f'{width}. {cause}. on_bad_lines="skip" leaves such rows out, and skiprows= passes over a title.'
    )
