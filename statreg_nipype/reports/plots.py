"""Small plots, as inline SVG. Importing matplotlib would take longer than most of our commands."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from markupsafe import Markup

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888")
_LEFT, _TOP, _BOTTOM, _RIGHT = 54, 24, 40, 12


def _ticks(low: float, high: float) -> np.ndarray:
    rough = (high - low) / 5
    steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[steps >= rough][0]
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0


@dataclass
class Plot:
    """Add marks, then put it in a template. With ``equal``, a unit is as long on both axes."""

    title: str
    x_label: str
    y_label: str
    width: int = 330
    height: int = 290
    equal: bool = False
    _marks: list[tuple[np.ndarray, str, str, bool, str]] = field(default_factory=list)

    def _add(self, x: Any, y: Any, name: str, colour: int | None, joined: bool, style: str) -> "Plot":
        shade = COLOURS[(len(self._marks) if colour is None else colour) % len(COLOURS)]
        self._marks.append((np.column_stack([x, y]).astype(float), name, shade, joined, style))
        return self

    def line(self, x: Any, y: Any, name: str = "", colour: int | None = None) -> "Plot":
        return self._add(x, y, name, colour, True, 'stroke-width="1.6"')

    def dots(self, x: Any, y: Any, name: str = "", colour: int | None = None) -> "Plot":
        size, opacity = (6, 0.8) if len(x) < 200 else (2, 0.45)
        return self._add(x, y, name, colour, False, f'stroke-width="{size}" stroke-opacity="{opacity}"')

    def ellipse(self, mean: np.ndarray, covariance: np.ndarray, colour: int) -> "Plot":
        """The curve one SD from the mean."""
        angles = np.linspace(0, 2 * np.pi, 33)
        x, y = mean[:, None] + np.linalg.cholesky(covariance) @ [np.cos(angles), np.sin(angles)]
        return self.line(x, y, colour=colour)

    def __html__(self) -> str:
        points = np.vstack([mark[0] for mark in self._marks])
        size = np.array([self.width - _LEFT - _RIGHT, self.height - _TOP - _BOTTOM])
        middle, span = (points.max(0) + points.min(0)) / 2, 1.08 * np.ptp(points, axis=0)
        span = np.where(span > 1e-9, span, 1)
        span = (span / size).max() * size if self.equal else span
        low = middle - span / 2

        def pixels(values: np.ndarray) -> np.ndarray:
            return [_LEFT, _TOP + size[1]] + (values - low) / span * size * [1, -1]

        def text(x: float, y: float, content: Any, anchor: str, extra: str = "") -> str:
            return Markup('<text x="{:.0f}" y="{:.0f}" text-anchor="{}" {}>{}</text>').format(
                x, y, anchor, Markup(extra), content
            )

        parts = [text(_LEFT, 15, self.title, "start", 'font-weight="650"')]
        for tick in _ticks(low[0], low[0] + span[0]):
            x = pixels(np.array([tick, 0]))[0]
            parts += [f'<path d="M{x:.0f} {_TOP}v{size[1]}" stroke="#e4e6ea"/>']
            parts += [text(x, _TOP + size[1] + 15, f"{tick:.6g}", "middle")]
        for tick in _ticks(low[1], low[1] + span[1]):
            y = pixels(np.array([0, tick]))[1]
            parts += [
                f'<path d="M{_LEFT} {y:.0f}h{size[0]}" stroke="#e4e6ea"/>',
                text(_LEFT - 4, y + 4, f"{tick:.6g}", "end"),
            ]
        parts += [text(_LEFT + size[0] / 2, self.height - 6, self.x_label, "middle")]
        parts += [text(-_TOP - size[1] / 2, 11, self.y_label, "middle", 'transform="rotate(-90)"')]
        for values, _, shade, joined, style in self._marks:
            places = [f"{x:.1f} {y:.1f}" for x, y in pixels(values)]
            path = "M" + "L".join(places) if joined else "".join(f"M{place}h0" for place in places)
            parts += [f'<path d="{path}" stroke="{shade}" fill="none" stroke-linecap="round" {style}/>']
        keys = [Markup('<span style="color:{}">&#9632;</span>&nbsp;{}').format(m[2], m[1]) for m in self._marks if m[1]]
        return (
            f'<div style="width:{self.width}px;max-width:100%">'
            f'<svg role="img" viewBox="0 0 {self.width} {self.height}" style="width:100%;font-size:12px">'
            f'{"".join(parts)}</svg><p class="note">{" &ensp;".join(keys)}</p></div>'
        )
