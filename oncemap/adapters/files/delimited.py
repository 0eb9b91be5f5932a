"""CSV and TSV. A first pass over all the files decides the types, and a second converts the cells."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count, islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from oncemap._errors import InputError
from oncemap.adapters.files import cells, layout, parts, strays, streams
from oncemap.adapters.files.dialect import Dialect
from oncemap.adapters.files.findings import Message
from oncemap.adapters.files.layout import Layout
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import Part, excerpt
from oncemap.adapters.files.sources import Source
from oncemap.adapters.files.streams import Block

_KEEP_BYTES = 64 << 20  # Cells that fit in this are parsed once.
_MAX_WARNINGS = 10  # A totals row may spoil every column.


class Reader:
    """Makes the first pass when it is made, and the second over one file at a time."""

    def __init__(self, sources: Sequence[Source], options: Options) -> None:
        self._columns: dict[str, cells.Column] = {}
        self._kept: dict[Source, list[Part]] = {}
        self._numerous: set[str] = set()  # Columns in which some block has many numbers.
        unnamed: set[str] = set()
        size = 0
        for source in sources:
            self._kept[source] = []
            for part, shape in _text_parts(source, options):
                unnamed.update(set(_names(shape)).difference(shape.names))
                self._see(part, shape, options)
                size += part.table.nbytes
                if size > _KEEP_BYTES:
                    self._kept.pop(source, None)
                else:
                    self._kept[source].append(part)
        self._readings = readings = cells.decide(self._columns.values())
        self._padding = {name for name in unnamed if name in readings and readings[name].type == pa.null()}
        self._watches = {
            name: strays.Watch(column, options, len(sources))
            for name, column in self._columns.items()
            if name in self._numerous and readings[name] == cells.TEXT
        }

    def _see(self, part: Part, shape: Layout, options: Options) -> None:
        for name, texts in zip(part.table.column_names, part.table.columns, strict=True):
            if name not in self._columns:
                self._columns[name] = cells.Column(name, options)
            column = self._columns[name]
            column.see(texts, shape.dialect.delimiter == ";", part.place)
            if column.asked is not None or name in self._numerous:
                continue
            if column.has_digits if column.open else strays.may_be_numbers(texts):
                self._numerous.add(name)

    def read(self, source: Source, options: Options) -> Iterator[Part]:
        for part in self._kept.pop(source, None) or (part for part, _ in _text_parts(source, options)):
            names = [name for name in part.table.column_names if name not in self._padding]
            typed = {name: self._typed(source, part, name) for name in names}
            yield Part(parts.table_of(typed, part.table.num_rows), part.place)

    def _typed(self, source: Source, part: Part, name: str) -> pa.Array:
        texts = part.table[name]
        if name not in self._columns:  # The file has changed since the first pass, which the caller will find.
            return texts
        if name in self._watches:
            self._watches[name].see(source, texts, part.place)
        reading = self._readings[name]
        return cells.convert(self._columns[name].with_nulls(texts, reading), name, reading, part.place)

    def warnings(self) -> list[Message]:
        """What there is to say once all the files are read."""
        found = (watch.warning() for watch in self._watches.values())
        return list(islice(filter(None, found), _MAX_WARNINGS))


def _names(shape: Layout) -> list[str]:
    """A column without a name gets the one that pandas gives it, which no other column has."""

    def unnamed(index: int) -> str:
        names = (f"Unnamed: {index}" + f".{turn}" * bool(turn) for turn in count())
        return next(name for name in names if name not in shape.names)

    return [name or unnamed(index) for index, name in enumerate(shape.names)]


def _text_parts(source: Source, options: Options) -> Iterator[tuple[Part, Layout]]:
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
        columns = {name: pc.if_else(pc.is_in(column, missing), None, column) for name, column in columns.items()}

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
