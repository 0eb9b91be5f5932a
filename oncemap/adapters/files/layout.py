"""Find the delimiter and the header of a CSV or TSV file from its first rows."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from oncemap._errors import InputError
from oncemap.adapters.files import parts
from oncemap.adapters.files.dialect import Dialect
from oncemap.adapters.files.formats import usual_delimiter
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.parts import excerpt
from oncemap.adapters.files.sources import Source
from oncemap.adapters.files.streams import Block

DELIMITERS = ",;\t|"
FIGURE = re.compile(r"[-+]?[.,]?\d[-\d.,:/eE+ ]*")  # A number, date or time: a value rather than a name.
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-", "?", "."}  # Values too, though not figures.
_SAMPLE_ROWS = 100
_SAMPLE_BYTES = 1 << 16


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str | None]  # None where the header is empty.
    start: int  # Where the data begins in the first block.
    quotes_all: bool = False  # Then "" is how the writer spells a missing value; otherwise it is empty text.


class _Row(NamedTuple):
    offset: int
    end: int
    cells: list[bytes]
    texts: list[str]
    after_blank: bool

    @property
    def reach(self) -> int:
        """The number of cells up to the last filled one."""
        return next(index for index in range(len(self.texts), 0, -1) if self.texts[index - 1])


class _Sample(NamedTuple):
    """The first rows that are not blank, as one dialect reads them."""

    dialect: Dialect
    rows: list[_Row]
    end: int
    badly_quoted: bool

    @property
    def width(self) -> int:
        return _commonest(len(row.cells) for row in self.rows)

    @property
    def fit(self) -> tuple[bool, float]:
        """Whether the first two rows split alike, and the share of rows that split evenly."""
        width = self.width
        even = [len(row.cells) == width > 1 for row in self.rows] or [False]
        return all(even[:2]), sum(even) / len(even) / (2 if self.badly_quoted else 1)


def detect(source: Source, block: Block, options: Options) -> Layout:
    hint = re.match(rb'"?sep=([ -~\t])"?[\r\n]+', block.data, re.IGNORECASE)  # Excel's own convention.
    start = hint.end() if hint else 0
    given = options.delimiter or (hint[1].decode() if hint else None)
    if (given or usual_delimiter(source.format)) in (options.quotechar, options.escapechar):
        raise InputError(f"{source.name}: quotechar and escapechar must differ from its delimiter. Pass delimiter=.")
    sample = _sample(block, start, given, options) if given else _best_sample(source, block, options)
    dialect, rows = sample.dialect, sample.rows
    if wide := [row for row in rows if len(row.cells) > parts.MAX_COLUMNS]:
        raise too_wide(source, block.line_at(wide[0].offset))

    if options.header is None or (options.header == "infer" and options.column_names):
        return Layout(dialect, list(options.column_names or map(str, range(len(rows[0].cells) if rows else 0))), start)
    if not rows:
        return Layout(dialect, list(options.column_names or ()), sample.end)
    index = options.header if isinstance(options.header, int) else _titles(sample) if options.skiprows is None else 0
    if index >= len(rows):
        raise InputError(f"{source.name}: header={index} is not among its first {len(rows)} rows. Use skiprows=.")
    header = rows[index]
    if not options.column_names:
        _check_header(f"{source.name}, line {block.line_at(header.offset)}", rows, index, options)
    names: Iterable[str | None] = options.column_names or (text or None for text in header.texts)
    return Layout(dialect, list(names), header.end, _quotes_all(dialect, rows[index:]))


def too_wide(source: Source, line: int) -> InputError:
    return InputError(
        f"{source.name}, line {line}: the row has more cells than the limit of {parts.MAX_COLUMNS:,}. "
        "Look for missing line ends, or pass the right delimiter= or format=."
    )


def needs_quotes(name: str, columns: int) -> bool:
    """Whether a column's name, left bare, could be split, trimmed, or taken for a value or a title."""
    if columns == 1 and " " in name:
        return True
    return bool(re.search(r'^$|^[\s\ufeff]|\s$|[\t\r\n",;|]', name) or FIGURE.fullmatch(name))


def _quotes_all(dialect: Dialect, rows: list[_Row]) -> bool:
    """Whether the writer quotes even names that do not need it, and never leaves a cell bare and empty."""
    header = rows[0]
    needless = not all(needs_quotes(name, len(header.texts)) for name in header.texts)
    return needless and all(map(dialect.is_quoted, header.cells)) and all(all(row.cells) for row in rows)


def _sample(block: Block, start: int, delimiter: str, options: Options) -> _Sample:
    data = block.data
    quote = None if options.quoting == 3 else options.quotechar
    dialect = Dialect(delimiter, quote, options.escapechar, options.skipinitialspace is not False)
    if options.skipinitialspace is None and not _is_spaced(dialect, data, start):
        dialect = Dialect(delimiter, quote, options.escapechar, spaced=False)
    rows: list[_Row] = []
    end = start
    for offset, text in dialect.rows(data, start):
        cells, end = dialect.cells(text), offset + len(text)
        end += 2 if data.startswith(b"\r\n", end) else 1
        if any(texts := [dialect.text(cell) if cell else "" for cell in cells]):
            rows.append(_Row(offset, end, cells, texts, after_blank=bool(rows) and rows[-1].end < offset))
        if len(rows) == _SAMPLE_ROWS or (len(rows) > 10 and end > _SAMPLE_BYTES):
            return _Sample(dialect, rows, end, badly_quoted=False)
    return _Sample(dialect, rows, end, badly_quoted=end < len(data))


def _is_spaced(dialect: Dialect, data: bytes, start: int) -> bool:
    """Whether a space follows every delimiter, as when the file was typed by hand."""
    spaced_rows = 0
    for _, text in islice(dialect.rows(data, start), 10):
        cells = dialect.cells(text)
        spaces = len(text) - len(dialect.delimiter.encode().join(cells))
        if spaces < sum(bool(cell) and not dialect.is_quoted(cell) for cell in cells[1:]):
            return False
        spaced_rows += spaces > 0 and len(cells) > 1
    return spaced_rows > 1


def _best_sample(source: Source, block: Block, options: Options) -> _Sample:
    """The reading under the delimiter that fits best."""
    usual, head = usual_delimiter(source.format), block.data[: 4 * _SAMPLE_BYTES]
    free = (mark for mark in DELIMITERS if mark not in (options.quotechar, options.escapechar))
    marks = [mark for mark in free if mark == usual or mark.encode() in head]
    samples = {mark: _sample(block, 0, mark, options) for mark in marks}
    fits = {mark: sample.fit for mark, sample in samples.items()}
    best = [mark for mark in ("\t", usual, *marks) if fits.get(mark) == max(fits.values())]
    sample = samples[best[0]]
    starts_evenly, share = sample.fit
    if best[0] == "," and ";" in best and starts_evenly:
        raise InputError(
            f"{source.name}, line {block.line_at(sample.rows[0].offset)}: both ',' and ';' divide the rows evenly. "
            "Pass delimiter=',' or delimiter=';'."
        )
    later = sample.rows[1:]
    uneven = any(len(row.cells) != len(later[0].cells) for row in later)
    if not share or (len(sample.rows[0].cells) == 1 and uneven and not _titles(sample) and share < 0.9):
        # One column, whose text happens to hold another delimiter; or a fault that the usual one will locate.
        return samples.get(usual, sample) if options.header == "infer" or not share else sample
    return sample


def _commonest(numbers: Iterable[int]) -> int:
    """Of equals the last wins, since titles come first."""
    return next((number for number, _ in Counter(reversed(list(numbers))).most_common(1)), 0)


def _titles(sample: _Sample) -> int:
    """How many rows stand above the header. In doubt none, and rows that do not fit the first are then an error."""
    rows, width = sample.rows, sample.width
    reach = max(2, _commonest(row.reach for row in rows))
    index = next((i for i, row in enumerate(rows) if row.reach >= reach and len(row.cells) <= width + 1), len(rows))
    if _is_above_a_table(rows[index:]) and not _could_be_header(rows[index], width):
        return index + 1  # A title with delimiters in it.
    if index in (0, len(rows)):
        return 0
    titles, header = rows[:index], rows[index]
    if FIGURE.fullmatch(header.texts[0]):
        return 0
    apart = header.after_blank and not all(row.after_blank for row in rows[index + 1 :] or [header])
    lone = all(row.reach == 1 or row.texts[0].startswith("#") for row in titles)
    if _heads_figures(rows[index:]):
        # A row just one cell short may be the header of rows that start with a label, as R writes them.
        short = all(len(row.cells) < width - 1 or any(cell[:1] == b" " for cell in row.cells) for row in titles)
        return index if lone or apart or short else 0
    worded = lone and (titles[0].texts[0].startswith("#") or (reach > 2 and " " in titles[0].texts[0]))
    figures = any(map(FIGURE.fullmatch, header.texts))
    if apart and (lone or not figures):
        return index
    return index if worded and (len(titles[0].cells) < width or not figures) else 0


def _is_above_a_table(rows: list[_Row]) -> bool:
    """Whether a gap follows the first row, wider than any between the next two, and then what looks like a header."""
    return len(rows) > 2 and rows[1].offset - rows[0].end > rows[2].offset - rows[1].end and _heads_figures(rows[1:])


def _could_be_header(row: _Row, width: int) -> bool:
    prose = any(cell.startswith(b" ") for cell in row.cells)
    return len(row.cells) == width and not prose


def _heads_figures(rows: list[_Row]) -> bool:
    """Whether the first row has a word above a column of numbers, and no number itself, as a header does."""
    header, *others = rows
    if any(map(FIGURE.fullmatch, header.texts)):
        return False
    columns = zip(header.texts, *(row.texts for row in others if len(row.texts) >= header.reach), strict=False)
    named = (cells for name, *cells in columns if name and name.lower() not in _MISSING)
    return any(any(cells) and all(map(FIGURE.fullmatch, filter(None, cells))) for cells in named)


def _check_header(place: str, rows: list[_Row], index: int, options: Options) -> None:
    header = rows[index]
    names = [text for text in header.texts if text]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{place}: the header has {excerpt(twice[0])} twice. Rename the columns with column_names=[...], header=0; "
            "if this row is data, pass column_names=[...] alone."
        )
    numbered = names == [str(index) for index in range(len(names))]  # As pandas writes unnamed columns.
    if options.header == "infer" and not numbered and all(FIGURE.fullmatch(c.decode()) for c in header.cells if c):
        raise InputError(
            f"{place}: the first row has only numbers, so the file may have no header. "
            "Pass column_names=[...] or header=None if the row is data, and header=0 if it names the columns."
        )
    if options.header == "infer" and options.skiprows is None and (rival := _rival(rows, index)):
        raise InputError(
            f"{place}: the header could be this row or {excerpt(rows[rival].texts)} below it. "
            f"Pass header={index} to take this one, or header={rival} to take that."
        )


def _rival(rows: list[_Row], index: int) -> int | None:
    """A later row that is as likely to be the header."""
    header, below = rows[index], rows[index + 1 :]
    if len(header.cells) == 1:  # With one column, a title is as wide as the table.
        title = header.cells[0].decode()
        starts = [i for i, row in enumerate(below) if row.after_blank]
        if title.startswith("# "):
            starts = [i for i, row in enumerate(below) if not row.texts[0].startswith("#")][:1]
        is_phrase = " " in title and title == header.texts[0]
        if is_phrase and len(starts) == 1 and starts[0] < 5 and below[starts[0]].texts[0].isidentifier():
            return index + 1 + starts[0]
    elif _is_above_a_table(rows[index:]):
        return index + 1
    elif below and all(below[0].texts) and not any(map(FIGURE.fullmatch, below[0].texts)):
        # Names for groups of columns leave gaps. A gap at the start may be an index, which pandas leaves unnamed.
        return None if all(header.texts[1 : len(below[0].texts)]) else index + 1
    return None
