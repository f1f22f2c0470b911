"""`merit doctor`."""

from merit_staging.cli.app import app, say
from merit_staging.errors import MeritError


@app.command()
def doctor() -> None:
    """Print what a bug report needs, and try the models and the GPU."""
    from merit_training.doctor import diagnose

    lines, failed = diagnose()
    say("\n".join(lines))
    if failed:
        raise MeritError("doctor_failed", f"These failed: {', '.join(failed)}.", "The lines above say why.")
