"""oncemap show"""

import json
from typing import TYPE_CHECKING, Any

import click

from oncemap._errors import InputError
from oncemap.cli import flags, layout
from oncemap.cli.command import Cache, command
from oncemap.cli.output import Heading, Output

if TYPE_CHECKING:
    from oncemap._api.inspecting import Link

_PIPE_WIDTH = 120
_FILES_SHOWN = 3
_TREE_LINES = 25


@command("show clean", "show 3f2a --rows 20")
@flags.one_id
@click.option("--rows", type=click.IntRange(min=0), default=5, metavar="N", help="Rows to print. Default: 5.")
def show(cache: Cache, out: Output, ref: str, rows: int) -> None:
    """Print an entry's schema, lineage, key and rows.

    ID is an entry's id or digest, the start of either, or a name, which means its last used entry.
    """
    from oncemap._api import inspecting

    entry = cache.find(ref)
    try:
        data = inspecting.dataset_of(cache, entry)
    except InputError:  # it holds no table
        data = None
    schema = {} if data is None else {field.name: str(field.type) for field in data.schema}
    head = [] if data is None else inspecting.first_rows(data, rows, "null" if out.as_json else "keep")
    links, key = inspecting.lineage(cache, entry), inspecting.stored_key(cache, entry.key)
    tree = key.explain().split("\n") if key else []
    whole = f"oncemap key {entry.id[: layout.ID_DIGITS]} --tree"
    about = {
        "id": entry.id,
        "digest": entry.digest,
        "key": entry.key,
        "rows": None if entry.rows is None else f"{entry.rows:,}",
        "size": layout.size(entry.size),
        "created": layout.ago(entry.created),
        "used": layout.ago(entry.used),
        "pinned": "yes" if entry.pinned else None,
    }
    sections = {
        f"{entry.kind} {entry.name}".strip(): layout.fields({name: text for name, text in about.items() if text}),
        "Schema": layout.fields(schema),
        "Lineage": list(map(_link_text, links)) if len(links) > 1 or links[0].files else [],
        "Key": tree if len(tree) <= _TREE_LINES else [*tree[:_TREE_LINES], f"... all {len(tree):,} lines: {whole}"],
        "First rows": _rows(head, (out.width or _PIPE_WIDTH) - 2),
    }
    parts = [("", Heading(title), *(line and f"  {line}" for line in body)) for title, body in sections.items() if body]
    details = {"schema": schema, "lineage": list(map(_link_json, links)), "tree": tree, "first_rows": head}
    out.result(entry._asdict() | details, [line for part in parts for line in part][1:])


def _link_json(link: "Link") -> dict[str, Any]:
    about = {name: getattr(link.entry, name, None) for name in ("id", "kind", "name")}
    return about | {"digest": link.digest, "reads": link.reads, "files": link.files}


def _link_text(link: "Link") -> str:
    if link.entry is None:
        return f"{(link.digest or '')[: layout.ID_DIGITS]}  a view of other rows, or an entry since removed"
    more = f" and {len(link.files) - _FILES_SHOWN:,} more" if len(link.files) > _FILES_SHOWN else ""
    name = ", ".join(link.files[:_FILES_SHOWN]) + more or link.entry.name
    reads = f", which reads {', '.join(link.reads)}" if link.reads else ""
    return f"{link.entry.id[: layout.ID_DIGITS]}  {link.entry.kind} {name}{reads}"


def _rows(rows: list[dict[str, Any]], width: int) -> list[str]:
    """A table, or a block for each row where the columns are too many for one."""
    cells = [{name: layout.cut(_text(value), width) for name, value in row.items()} for row in rows]
    names = list(rows[0]) if rows else []
    lines = layout.table({name: [row[name] for row in cells] for name in names}, width)
    if layout.fits(lines, width):
        return lines
    return [layout.cut(line, width) for row in cells for line in ("", *layout.fields(row))][1:]


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
