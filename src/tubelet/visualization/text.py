"""Prepares users' text for display: control characters, and font fallback."""


def escape_control_characters(text: str) -> str:
    """`text` with escapes for unprintable characters, which could control a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def select_fonts(characters: set[str]) -> dict[str, str]:
    """The path of a system font for each of `characters` that any font has.

    A greedy set cover keeps the fonts few, as glyphs are shaped together only within one font.
    """
    from matplotlib.font_manager import findSystemFonts
    from matplotlib.ft2font import FT2Font

    def rank_font(path: str) -> tuple[bool, bool, int, str]:
        return "sans" not in path.lower(), "bold" in path.lower(), len(path), path

    coverage: dict[str, set[str]] = {}
    for path in sorted(findSystemFonts(), key=rank_font):
        try:
            face = FT2Font(path)
        except OSError, RuntimeError:
            continue
        if face.scalable and "lastresort" not in path.lower():
            coverage[path] = {char for char in characters if face.get_char_index(ord(char))}
            if coverage[path] == characters:
                break
    font_paths: dict[str, str] = {}
    while coverage := {
        path: remaining for path in coverage if (remaining := coverage[path] - font_paths.keys())
    }:
        best_path = max(coverage, key=lambda path: len(coverage[path]))
        font_paths |= dict.fromkeys(coverage[best_path], best_path)
    return font_paths
