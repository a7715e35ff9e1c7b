"""Text and HTML previews of a table's first rows."""

from collections.abc import Mapping, Sequence
from html import escape

type Cells = Mapping[str, Sequence[str]]  # formatted values, by column name


def format_text_preview(title: str, cells: Cells, omitted_count: int) -> str:
    """Returns `title`, right-aligned columns and the number of omitted rows."""
    columns = [[name, *values] for name, values in cells.items() if values]
    columns = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    lines = [title, *map("  ".join, zip(*columns, strict=True)), _describe_rest(omitted_count)]
    return "\n".join(filter(None, lines))


def format_html_preview(title: str, cells: Cells, omitted_count: int) -> str:
    """Returns the same content as `format_text_preview`, with all text escaped."""

    def format_row(tag: str, values: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(value)}</{tag}>' for value in values)}</tr>"

    body = "".join(format_row("td", row) for row in zip(*cells.values(), strict=True))
    # These classes stop Jupyter from typesetting the text between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(title)}</p>'
        f'<table class="dataframe"><thead>{format_row("th", list(cells))}</thead>'
        f"<tbody>{body}</tbody></table><p>{_describe_rest(omitted_count)}</p></div>"
    )


def _describe_rest(omitted_count: int) -> str:
    return f"... {format_count(omitted_count, 'more row')}" if omitted_count else ""


def format_count(count: int, noun: str) -> str:
    """Returns such as "1 box" or "1,200 boxes"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("x") else "s")
