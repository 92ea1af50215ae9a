"""`trajlake explain`, `evaluate topology` and `train-links`."""

import datetime as dt
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from trajlake.cli.app import ConfigOption, EncodingOption, JsonOption, LakeOption, app, evaluate
from trajlake.cli.output import show_json, show_table, show_text
from trajlake.core.errors import InputError

_SHOWN = 10


@app.command()
def explain(
    from_node: Annotated[
        str | None, Argument(metavar="[FROM]", help="A link's first node.")
    ] = None,
    to_node: Annotated[str | None, Argument(metavar="[TO]", help="Its second node.")] = None,
    lake: LakeOption = None,
    trip: Annotated[str | None, Option(help="Or a trip's id.")] = None,
    vehicle: Annotated[str | None, Option(help="Or a vehicle's id, with --day.")] = None,
    day: Annotated[
        dt.datetime | None, Option(formats=["%Y-%m-%d"], help="The day its trips start.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say why a link was accepted or refused, or what happened to a trip."""
    if (
        [bool(from_node), bool(trip), bool(vehicle)].count(True) != 1
        or (from_node and not to_node)
        or (vehicle and not day)
    ):
        raise InputError(
            "name one thing to explain: FROM TO, or --trip ID, or --vehicle ID --day DATE"
        )
    from trajlake.lake.lake import Lake
    from trajlake.pipelines.explain import explain_link, explain_trips
    from trajlake.pipelines.settings import load_settings

    opened = Lake(load_settings(config, lake=lake).location)
    if from_node and to_node:
        (show_json if as_json else _show_link)(explain_link(opened, from_node, to_node))
    else:
        (show_json if as_json else _show_trips)(
            explain_trips(opened, trip, vehicle, day.date() if day else None)
        )


def _show_link(link: dict[str, Any]) -> None:
    verdict = "accepted" if link["accepted"] else "refused"
    show_text(
        f"{link['from_node']} -> {link['to_node']} is {verdict}: {link['because']} "
        f"({link['reason']})."
    )
    if link.get("via"):
        show_text(f"The way is {' -> '.join([link['from_node'], *link['via'], link['to_node']])}.")
    if link.get("road_reason"):
        show_text(f"The map: {link['road_reason']}. {link['disagreement'] or ''}")
    counts = ("score", "steps", "travel_s", "ttv", "cntv", "tpr", "nsr", "ner", "td_m")
    sections = {
        "Counts": [_some(link, *counts)] if "ttv" in link else [],
        "Nodes": [
            _some(node, "node_id", "name", "node_type", "health", "reads", "read_rate")
            for node in link["nodes"]
        ],
        "In force": [
            _some(spell, "since", "until", "began_as", "ended_as", "distance_m")
            for spell in link["history"]
        ],
        "Changes": [_some(change, "day", "change", "reason") for change in link["changes"]],
        "Evidence": [{"name": name, "value": value} for name, value in link["evidence"].items()],
    }
    _show_sections(sections)


def _show_trips(trips: list[dict[str, Any]]) -> None:
    for trip in trips:
        show_text(f"Trip {trip['trip_id']} of vehicle {trip['vehicle_id']}, {trip['day']}")
        show_table([read | {"also_in": ", ".join(read["also_in"])} for read in trip["reads"]])
        if not (repaired := trip["repaired"]):
            show_text("Not repaired: run `publish` without --topology-only.\n")
            continue
        steps = enumerate(zip(repaired["node_ids"], repaired["inferred"], strict=True))
        path = (
            ("? -> " if at in repaired["gaps"] else "") + (f"[{node}]" if inferred else node)
            for at, (node, inferred) in steps
        )
        show_text(
            f"\nRepaired:  {' -> '.join(path)}\n           ([inferred]; ? is a gap left unfilled)"
        )
        show_text(
            "Runner-up: "
            f"{' -> '.join(repaired['runner_up'] or ['none: no other way fits these reads'])}\n"
        )
        show_table(
            [
                _some(
                    repaired,
                    "driven_m",
                    "shortest_m",
                    "distance_source",
                    "confidence",
                    "complete",
                    "dropped_reads",
                )
            ]
        )


@evaluate.command("topology")
def evaluate_topology(
    truth: Annotated[str, Option(help="The true links, or labelled pairs.")],
    lake: LakeOption = None,
    encoding: EncodingOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score the topology, and repeat the paper's experiments on its candidates."""
    from trajlake.pipelines.evaluate_topology import evaluate_topology
    from trajlake.pipelines.settings import load_settings

    result = evaluate_topology(load_settings(config, lake=lake, encoding=encoding), truth)
    (show_json if as_json else _show_evaluation)(result)


def _show_evaluation(result: dict[str, Any]) -> None:
    whole = result["topology"]
    show_table(
        [{name: len(value) if isinstance(value, list) else value for name, value in whole.items()}],
        "The topology",
    )
    curves = [
        {"fold": fold["fold"]}
        | {f"{at + 1} trees": fold["test"][at] for at in range(9, len(fold["test"]), 10)}
        for fold in result.get("log_loss", ())
    ]
    sections = {
        "False links": [{"from": a, "to": b} for a, b in whole["false_links"][:_SHOWN]],
        "Missed links": [{"from": a, "to": b} for a, b in whole["missed_links"][:_SHOWN]],
        "On the candidates that pass the rules": result.get("candidates", []),
        "The paper's model, cross-validated": result.get("folds", []),
        "Its log-loss on held-out folds": curves,
        "Classifiers on the five features, tested on a fifth of the candidates": result.get(
            "comparison", []
        ),
        "Importance in the paper's model": [result["paper_importance"]]
        if "paper_importance" in result
        else [],
        "Correlation": [{"": name} | row for name, row in result.get("correlation", {}).items()],
        "Importance in the built-in model": [
            {"evidence": k, "gain": v} for k, v in result["importance"].items()
        ][:_SHOWN],
    }
    _show_sections(sections)


def _some(row: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: row[name] for name in names}


def _show_sections(sections: dict[str, list[dict[str, Any]]]) -> None:
    for title, rows in sections.items():
        if rows:
            show_text(f"\n{title}")
            show_table(rows)


@app.command("train-links")
def train_links(
    out: Annotated[Path, Option(help="The folder for the model.")],
    networks: Annotated[int, Option(min=1, help="How many networks to simulate.")] = 240,
) -> None:
    """Train the link model on simulated networks; `make model` rebuilds the built-in one."""
    from trajlake.pipelines.train_links import train_links

    train_links(out, networks)
    show_text(f"Wrote {out}")
