"""Figures of one cluster tree, from the rows of `cluster_tree` and `cluster_profiles`.

Each takes a pandas frame or an Arrow table that holds a single `name`.
"""

import html
import math
import textwrap
from collections import defaultdict
from typing import Any

import plotly.graph_objects as go
import pyarrow as pa
from plotly.subplots import make_subplots

from trajlake.core.errors import InputError

Row = dict[str, Any]

_CLUSTER, _INNER, _WHOLE, _FLOW = "#2563a8", "#8592a3", "#c3cad4", "rgba(133,146,163,0.3)"
_LABEL_CHARS = 44


def sankey(tree: Any, most_leaves: int = 12) -> go.Figure:
    """Show how trips flow through the tree's first splits."""
    nodes, children = _first_splits(tree, most_leaves)
    place = {node["tree_node"]: at for at, node in enumerate(nodes)}
    labels = [
        "" if node["depth"] and children[node["tree_node"]] else _label(node) for node in nodes
    ]
    boxes = {
        "label": labels,
        "color": [_CLUSTER if node["cluster_id"] else _INNER for node in nodes],
        "customdata": list(map(_hover, nodes)),
        "hovertemplate": "%{customdata}<extra></extra>",
        "pad": 14,
        "thickness": 12,
        "line": {"width": 0},
    }
    links = {
        "source": [place[node["parent"]] for node in nodes[1:]],
        "target": list(range(1, len(nodes))),
        "value": [node["trips"] for node in nodes[1:]],
        "customdata": [_wrapped(node["branch"]) for node in nodes[1:]],
        "hovertemplate": "%{customdata}<extra></extra>",
        "color": _FLOW,
    }
    figure = go.Figure(go.Sankey(node=boxes, link=links))
    return _styled(figure, "Trips through the tree's splits", 200 + 16 * len(nodes))


def dendrogram(tree: Any, most_leaves: int = 60) -> go.Figure:
    """Show the tree by depth, each leaf with its size and rule."""
    nodes, children = _first_splits(tree, most_leaves)
    leaves = _leaves_in_order(nodes[0], children)
    y = {leaf["tree_node"]: float(at) for at, leaf in enumerate(leaves)}
    corners: list[tuple[float | None, float | None]] = []
    for node in reversed(nodes):
        if below := children[node["tree_node"]]:
            low, high = (y[child["tree_node"]] for child in below)
            y[node["tree_node"]], x = (low + high) / 2, node["depth"]
            corners += [(x + 1, low), (x, low), (x, high), (x + 1, high), (None, None)]
    lines = go.Scatter(
        x=[x for x, _ in corners], y=[y for _, y in corners], mode="lines", hoverinfo="skip"
    )
    dots = go.Scatter(
        x=[node["depth"] for node in nodes],
        y=[y[node["tree_node"]] for node in nodes],
        mode="markers",
        marker={"color": [_CLUSTER if node["cluster_id"] else _INNER for node in nodes], "size": 8},
        hovertext=list(map(_hover, nodes)),
        hoverinfo="text",
    )
    figure = go.Figure([lines.update(line={"color": _INNER, "width": 1}), dots])
    ticks = [f"{_label(leaf, 2 * _LABEL_CHARS)} ({leaf['trips']:,})" for leaf in leaves]
    figure.update_yaxes(
        tickvals=list(range(len(leaves))), ticktext=ticks, side="right", range=[len(leaves), -1]
    )
    figure.update_xaxes(title="depth", showgrid=False, tickformat="d", zeroline=False)
    figure.update_layout(showlegend=False, yaxis_zeroline=False, yaxis_automargin=True)
    return _styled(figure, "The cluster tree", 160 + 20 * len(leaves))


def aspect_frequencies(profiles: Any, cluster_id: str) -> go.Figure:
    """Show one cluster's share of each value beside that of all trips, one panel an aspect."""
    by_aspect: dict[str, list[Row]] = defaultdict(list)
    for row in _rows(profiles):
        if row["cluster_id"] == cluster_id:
            by_aspect[row["aspect"]].append(row)
    if not by_aspect:
        raise InputError(
            f"the profiles have no cluster {cluster_id!r}; see their cluster_id column"
        )
    height = math.ceil(len(by_aspect) / 2)
    titles = list(map(_safe, by_aspect))
    figure = make_subplots(height, 2, subplot_titles=titles, vertical_spacing=0.4 / height)
    series = ((_safe(cluster_id), "share", _CLUSTER), ("all trips", "overall_share", _WHOLE))
    for at, rows in enumerate(by_aspect.values()):
        panel = {"row": at // 2 + 1, "col": at % 2 + 1}
        for name, column, colour in series:
            bars = go.Bar(
                y=[row[column] for row in rows],
                hovertext=[_safe(row["value"]) for row in rows],
                hovertemplate="%{hovertext}: %{y:.1%}",
                name=name,
                legendgroup=name,
                showlegend=at == 0,
                marker_color=colour,
            )
            figure.add_trace(bars, **panel)
        ticks = [_safe(row["value"], 18) for row in rows]
        figure.update_xaxes(tickvals=list(range(len(rows))), ticktext=ticks, **panel)
    figure.update_yaxes(tickformat=".0%")
    return _styled(figure, f"Cluster {_safe(cluster_id)} against all trips", 120 + 280 * height)


def _rows(table: Any) -> list[Row]:
    rows = pa.table(table).to_pylist()
    if len(names := {row.get("name") for row in rows}) != 1:
        raise InputError(f"a figure shows one tree, not {len(names)}; filter the rows by `name`")
    return rows


def _first_splits(tree: Any, most_leaves: int) -> tuple[list[Row], dict[int, list[Row]]]:
    """Nodes are numbered as they were made, so any odd number of the first ones is a tree."""
    nodes = sorted(_rows(tree), key=lambda node: node["tree_node"])[: 2 * most_leaves - 1]
    children = defaultdict(list)
    for node in nodes[1:]:
        children[node["parent"]].append(node)
    return nodes, children


def _leaves_in_order(root: Row, children: dict[int, list[Row]]) -> list[Row]:
    leaves, waiting = [], [root]
    while waiting:
        node = waiting.pop()
        waiting += children[node["tree_node"]]
        if not children[node["tree_node"]]:
            leaves.append(node)
    return leaves


def _label(node: Row, chars: int = _LABEL_CHARS) -> str:
    kind = node["cluster_id"] or ("Several clusters" if node["depth"] else "")
    return _safe(f"{kind}: {node['rule']}" if kind else node["rule"], chars)


def _hover(node: Row) -> str:
    scores = f"precision {node['precision']:.0%}, coverage {node['coverage']:.0%}"
    return f"{node['trips']:,} trips<br>{_wrapped(node['rule'])}<br>{scores}"


def _wrapped(text: str) -> str:
    return "<br>".join(map(_safe, textwrap.wrap(text, 70, max_lines=8)))


def _safe(text: str, chars: int = 200) -> str:
    """Plotly reads tags in labels, and these hold users' text."""
    return html.escape(text if len(text) <= chars else text[: chars - 1] + "…", quote=False)


def _styled(figure: go.Figure, title: str, height: int) -> go.Figure:
    margin = {"l": 40, "r": 20, "t": 70, "b": 40}
    return figure.update_layout(title=title, height=height, template="plotly_white", margin=margin)
