"""`merit simulate`."""

from typing import Annotated

import typer

from merit_staging.cli.app import Out, app, progress_bar, say


@app.command()
def simulate(
    context: typer.Context,
    cases: Annotated[int, typer.Option(help="How many patients.")],
    out: Out,
    seed: Annotated[int, typer.Option(help="Another seed gives other patients.")] = 0,
    sequences: Annotated[str, typer.Option(help="Any of hbp,t1,arterial,portal,delayed,t2,dwi.")] = "hbp",
    values: Annotated[bool, typer.Option("--values", help="Add age and blood values.")] = False,
    missing: Annotated[float, typer.Option(help="Chance that a case lacks a sequence, or its values.")] = 0,
    masses: Annotated[float, typer.Option(help="Share of the cases with a liver mass, 0 to 1.")] = 0,
    artefacts: Annotated[float, typer.Option(help="Share of the cases with a local artefact.")] = 0,
    resections: Annotated[float, typer.Option(help="Share of the cases with part of the liver removed.")] = 0,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes; one for each core by default.")] = None,
) -> None:
    """Write simulated patients with masks and stages, and their cohort.csv."""
    from merit_training.simulate.cohort import simulate_cohort

    with progress_bar() as progress:
        table = simulate_cohort(**context.params, progress=progress)
    say(f"Simulated cohort of {cases}: {table}")
