"""Draws rows that aim at a speed-up, each as a bar, on a logarithmic axis."""

import math
from xml.sax.saxutils import escape

from benchmarks.harness import number

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW_HEIGHT = 960, 540, 900, 64, 34
_MET, _MISSED, _INK, _FAINT = "#2a6fb0", "#d9822b", "#1f2328", "#656d76"
_TIMES = "\N{MULTIPLICATION SIGN}"


def svg(rows):
    values = [1, *(row.speedup for row in rows), *(row.target for row in rows)]
    low, high = math.log10(min(values) / 1.6), math.log10(max(values) * 1.1)
    bottom = _TOP + len(rows) * _ROW_HEIGHT

    def x(speedup):
        return round(_LEFT + (_RIGHT - _LEFT) * (math.log10(speedup) - low) / (high - low), 1)

    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        _text(12, 22, "seqpack's speed as a multiple of the alternative's", size=15),
        _text(12, 40, "A tick marks the target. Blue bars meet it and orange ones do not.", _FAINT),
    ]
    for power in range(math.ceil(low), math.floor(high) + 1):
        shapes.append(_line(x(10**power), _TOP - 4, bottom, _INK if power == 0 else "#d8dee4", 1))
        shapes.append(_text(x(10**power), _TOP - 9, f"{10**power:g}{_TIMES}", _FAINT, anchor="middle"))
    for position, row in enumerate(rows):
        y = _TOP + position * _ROW_HEIGHT
        start, end = sorted((x(1), x(row.speedup)))
        target, colour = x(row.target), _MET if row.met else _MISSED
        shapes += [
            _text(12, y + 14, row.work),
            _text(12, y + 27, f"beside {row.peer}", _FAINT, size=11),
            f'<rect x="{start}" y="{y + 9}" width="{max(end - start, 2):.1f}" height="16" fill="{colour}"/>',
            _line(target, y + 5, y + 29, _INK, 2),
            _text(max(end, target) + 6, y + 21, f"{number(row.speedup)}{_TIMES}"),
        ]
    size = f'viewBox="0 0 {_WIDTH} {bottom + 12}" width="{_WIDTH}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">', *shapes, "</svg>\n"]
    )


def _text(x, y, text, colour=_INK, size=12, anchor="start"):
    style = f'fill="{colour}" font-size="{size}" text-anchor="{anchor}"'
    return f'<text x="{x}" y="{y}" {style}>{escape(text.replace("`", "").replace("\\|", "|"))}</text>'


def _line(x, top, bottom, colour, width):
    return f'<line x1="{x}" x2="{x}" y1="{top}" y2="{bottom}" stroke="{colour}" stroke-width="{width}"/>'
