"""The geometry of the report's two figures."""

import math
from typing import Any

from ingest.jobs.job import Job
from ingest.lineage.graph import Graph

_WIDTH, _HEIGHT, _LEFT = 960, 150, 70
_BOX_WIDTH, _BOX_HEIGHT, _GAP_X, _GAP_Y, _LETTERS = 216, 42, 22, 30, 29


def bars(rates: list[tuple[Job, float]]) -> dict[str, Any]:
    highest = max([1, *(rate for _, rate in rates)])
    unit = 10 ** math.floor(math.log10(highest))
    top = next(unit * factor for factor in (1, 2, 4, 6, 8, 10) if unit * factor >= highest)
    slot = min(48, (_WIDTH - _LEFT) / max(len(rates), 1))
    return {
        "ticks": [(10 + _HEIGHT * (1 - share), top * share) for share in (0, 0.5, 1)],
        "bars": [
            {
                "x": _LEFT + index * slot,
                "width": slot * 0.75,
                "height": max(1, _HEIGHT * rate / top),
                "job": job,
                "rate": rate,
            }
            for index, (job, rate) in enumerate(rates)
        ],
    }


def diagram(graph: Graph) -> dict[str, Any]:
    """Top to bottom, each node a row below the lowest that it comes from. An edge that closes a loop does not count."""
    edges = graph.edges()
    rows: dict[str, int] = {}

    def row_of(id: str, path: tuple[str, ...]) -> int:
        if id not in rows:
            above = [start for start, end in edges if end == id and start not in path and not (loops(start, id))]
            rows[id] = max((row_of(start, (*path, id)) + 1 for start in above), default=0)
        return rows[id]

    def loops(start: str, end: str) -> bool:
        return graph.nodes[start].kind == "step" and (end, start) in edges

    layers: dict[int, list[str]] = {}
    for node in graph.nodes.values():
        if node.kind != "flow":
            layers.setdefault(row_of(node.id, ()), []).append(node.id)
    width = max(_WIDTH, max(map(len, layers.values()), default=0) * (_BOX_WIDTH + _GAP_X))
    at: dict[str, tuple[float, float]] = {}
    for row, ids in sorted(layers.items()):
        ids.sort(
            key=lambda id: (
                sum(xs := [at[start][0] for start, end in edges if end == id and start in at]) / max(len(xs), 1)
            )
        )
        left = (width - len(ids) * (_BOX_WIDTH + _GAP_X) + _GAP_X) / 2
        at |= {
            id: (left + index * (_BOX_WIDTH + _GAP_X), 4 + row * (_BOX_HEIGHT + _GAP_Y)) for index, id in enumerate(ids)
        }
    curves = []
    for start, end in edges:
        down = at[end][1] > at[start][1]
        (x1, y1), (x2, y2) = ((at[id][0] + _BOX_WIDTH / 2 + 40 * (not down), at[id][1]) for id in (start, end))
        y1, y2 = (y1 + _BOX_HEIGHT, y2) if down else (y1, y2 + _BOX_HEIGHT)
        curves.append(f"M{x1},{y1} C{x1},{(y1 + y2) / 2} {x2},{(y1 + y2) / 2} {x2},{y2}")
    boxes = [
        {
            "x": x,
            "y": y,
            "node": (node := graph.nodes[id]),
            "label": node.name if len(node.name) <= _LETTERS else "…" + node.name[1 - _LETTERS :],
        }
        for id, (x, y) in at.items()
    ]
    return {
        "width": width,
        "height": len(layers) * (_BOX_HEIGHT + _GAP_Y),
        "box": (_BOX_WIDTH, _BOX_HEIGHT),
        "boxes": boxes,
        "curves": curves,
    }
