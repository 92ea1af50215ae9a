"""The command groups, and the options that every job takes."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    name="trajlake",
    help="Gantry topology, map matching and trip clusters, as Delta tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
simulate = typer.Typer(help="Generate traffic with known truth.", no_args_is_help=True)
evaluate = typer.Typer(help="Score results against the truth.", no_args_is_help=True)
app.add_typer(simulate, name="simulate")
app.add_typer(evaluate, name="evaluate")

LakeOption = Annotated[str | None, typer.Option(help="A folder, a URI or catalog:SCHEMA.")]
ConfigOption = Annotated[
    Path | None, typer.Option(help="A TOML settings file; options override it.")
]
TimezoneOption = Annotated[
    str | None, typer.Option(help="The lake's zone, for days and zoneless times (default UTC).")
]
EncodingOption = Annotated[str | None, typer.Option(help="Of text inputs (default utf-8).")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
