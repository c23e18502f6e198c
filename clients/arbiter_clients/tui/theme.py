"""Display attributes. Only the terminal's own colours are named, and only those legible on light and dark."""

import os

# Name: (colour, style, the style that stands in for the colour where there is none).
_ATTRIBUTES = {
    "dim": ("", "faint", ""),
    "bold": ("", "bold", ""),
    "accent": ("dark cyan", "", "bold"),
    "selected": ("", "standout", ""),
    "border": ("", "faint", ""),
    "border.focus": ("dark cyan", "", "bold"),
    "error": ("dark red", "", "bold"),
    "warning": ("brown", "", "bold"),
    "success": ("dark green", "", ""),
    "match": ("brown", "standout", ""),
    "agent": ("dark magenta", "bold", ""),
    "reasoning": ("", "faint,italics", ""),
    "heading": ("dark cyan", "bold", "underline"),
    "italic": ("", "italics", ""),
    "bold.italic": ("", "bold,italics", ""),
    "struck": ("", "strikethrough", ""),
    "link": ("", "underline", ""),
    "code": ("dark cyan", "", "bold"),
    "code.keyword": ("dark magenta", "", "bold"),
    "code.name": ("dark cyan", "", ""),
    "code.string": ("dark green", "", ""),
    "code.number": ("brown", "", ""),
    "diff.added": ("dark green", "", "bold"),
    "diff.removed": ("dark red", "", "faint"),
}


def palette() -> list[tuple[str, str, str, str]]:
    """Entries for `register_palette`. A non-empty NO_COLOR leaves the styles alone."""
    entries = []
    for name, (colour, style, stand_in) in _ATTRIBUTES.items():
        plain = _joined("default", style, stand_in)
        coloured = plain if os.environ.get("NO_COLOR") else _joined(colour or "default", style)
        entries.append((name, coloured, "default", plain))
    return entries


def _joined(*settings: str) -> str:
    return ",".join(filter(None, settings))
