"""Bundles the styles, the scripts and the payload into one HTML file."""

import json
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import Any

WEB_DIRECTORY = files(__package__) / "web"
STYLE_FILES = ("base.css", "layout.css", "sidebar.css")


def render_page(payload: dict[str, Any]) -> str:
    """The page's HTML, with `payload` embedded as JSON."""
    # A file: page may not import modules from other files, but it may from data URLs.
    module_urls = {
        f"review/{file.name}": "data:text/javascript;base64,"
        + b64encode(file.read_bytes()).decode()
        for file in sorted(WEB_DIRECTORY.iterdir(), key=str)
        if file.name.endswith(".js")
    }
    import_map = json.dumps({"imports": module_urls})
    return Template(_read_asset("page.html")).substitute(
        style="\n".join(map(_read_asset, STYLE_FILES)),
        import_map=import_map,
        import_map_hash="sha256-" + b64encode(sha256(import_map.encode()).digest()).decode(),
        main=module_urls["review/main.js"],
        payload=json.dumps(payload, allow_nan=False).replace("<", "\\u003c"),
    )


def _read_asset(name: str) -> str:
    return (WEB_DIRECTORY / name).read_text(encoding="utf-8")
