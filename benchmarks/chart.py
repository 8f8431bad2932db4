"""Draws the tables of one run as an SVG of bars: how many times as fast as Paddle's best."""

from html import escape

from measuring import Figure
from sections import COLUMNS

WIDTH, LABELS, BAR, ROW = 760, 290, 380, 17
OURS, THEIRS, INK = "#1f77b4", "#a0a7b0", "#24292f"


def _text(x, y, content, extra=""):
    return f'<text x="{x:.0f}" y="{y}" {extra}>{escape(content)}</text>'


def _speeds(figures):
    """Return each contender's speed, with Paddle's best way as 1. None stands for a failure."""
    paddle = [f.value for name, f in figures.items() if "Paddle" in name and isinstance(f, Figure)]
    if not paddle:
        return {}
    others = {name: f for name, f in figures.items() if COLUMNS[name].side != "paddle"}
    speeds = {
        n: min(paddle) / f.value if isinstance(f, Figure) else None for n, f in others.items()
    }
    return speeds | {"Paddle, at its best": 1.0}


def drawn(results):
    """Return the SVG for (table, measured) pairs. Each row has a scale of its own."""
    parts, y = [_text(12, 22, "Speed relative to Paddle 3.3.1, float32. Longer is faster.")], 30
    for table, measured in results:
        y += 24
        parts.append(_text(12, y, table.title, 'font-weight="bold"'))
        for row, figures in zip(table.rows, measured):
            speeds, y = _speeds(figures), y + 6
            longest = max(filter(None, speeds.values()), default=1)
            parts.append(_text(12, y + ROW, row.title))
            for name, speed in speeds.items():
                y += ROW
                length, colour = (speed or 0) / longest * BAR, OURS if "Sampan" in name else THEIRS
                size = f'width="{length:.1f}" height="{ROW - 4}"'
                parts += [
                    _text(LABELS - 8, y, name, 'text-anchor="end"'),
                    f'<rect x="{LABELS}" y="{y - 11}" {size} fill="{colour}"/>',
                    _text(LABELS + length + 6, y, f"{speed:.2f}x" if speed else "fails"),
                ]
    frame = f'width="{WIDTH}" height="{y + 16}"'
    style = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {style}>'
    return "\n".join([start, f'<rect {frame} fill="white"/>', *parts, "</svg>\n"])
