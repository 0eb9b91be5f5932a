"""Tables and trees for a notebook. All text passes through ``_text``, and none of it needs a script."""

import html
from collections.abc import Sequence

from oncemap._escapes import escaped

_NO_MATH = "tex2jax_ignore mathjax_ignore"  # or Jupyter would typeset what lies between two dollar signs
_CELL = "text-align:left;vertical-align:top;padding:0.2em 0.8em;max-width:32em;overflow-wrap:break-word"
_FAINT = "font-weight:normal;opacity:0.65"


def _text(text: str) -> str:
    return html.escape(escaped(text))


def table(caption: str, columns: Sequence[tuple[str, str]], rows: Sequence[Sequence[str]]) -> str:
    """Each column is a name and a type."""
    head = "".join(
        f'<th style="{_CELL}">{_text(name)}<div style="{_FAINT}">{_text(kind)}</div></th>' for name, kind in columns
    )
    body = "".join(map(_row, rows))
    return (
        f'<div class="{_NO_MATH}" style="overflow-x:auto"><p>{_text(caption)}</p>'
        f'<table style="table-layout:auto"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def _row(cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f'<td style="{_CELL}">{_text(cell)}</td>' for cell in cells) + "</tr>"


def folding_tree(caption: str, lines: Sequence[tuple[int, str]]) -> str:
    """Each line comes with its depth, and follows its parent. Only the root starts open."""
    parts = [f'<div class="{_NO_MATH}" style="font-family:monospace"><p>{_text(caption)}</p>']
    later_depths = [depth for depth, _ in lines[1:]] + [0]
    for (depth, text), next_depth in zip(lines, later_depths, strict=True):
        if next_depth > depth:
            start = '<details style="margin-left:2ch">' if depth else "<details open>"
            parts.append(f'{start}<summary style="display:list-item;cursor:pointer">{_text(text)}</summary>')
        else:
            parts.append(f'<div style="margin-left:4ch">{_text(text)}</div>' + "</details>" * (depth - next_depth))
    return "".join(parts) + "</div>"
