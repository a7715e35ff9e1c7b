"""XML parsing that expands no entities, and escaping."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from html import escape
from xml.etree.ElementTree import Element, fromstring, iterparse
from xml.parsers.expat import ExpatError, ParserCreate

from tubelet.formats.common import FormatError


def iterate_xml_elements(data: bytes) -> Iterator[Element]:
    """Yields each element at its end tag, so the root comes last. Raises as `parse_xml` does."""
    _reject_doctype(data)
    for _, element in iterparse(io.BytesIO(data)):
        yield element


def parse_xml(data: bytes) -> Element:
    """The root element.

    Raises `FormatError` for a DOCTYPE, the only place that can define an entity or name a file.
    """
    _reject_doctype(data)
    return fromstring(data)


def _reject_doctype(data: bytes) -> None:
    """Parses as far as the root's start tag, after which a DOCTYPE is a syntax error."""

    def reject_declaration(*_: object) -> None:
        raise FormatError("XML with a DOCTYPE is not read, as it could expand entities")

    def stop_parsing(*_: object) -> None:
        raise StopIteration

    parser = ParserCreate()
    parser.StartDoctypeDeclHandler, parser.StartElementHandler = reject_declaration, stop_parsing
    try:
        with suppress(StopIteration):
            parser.Parse(data, True)
    except ExpatError as error:
        raise FormatError(f"malformed: {error}") from error


def escape_xml(text: str) -> str:
    """Escapes `text` for an element or an attribute. Raises `FormatError` for a control code."""
    if re.search("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", text):
        raise FormatError(f"XML cannot hold the control character in {text!r}")
    return re.sub("[\t\n\r]", lambda match: f"&#{ord(match[0])};", escape(text))
