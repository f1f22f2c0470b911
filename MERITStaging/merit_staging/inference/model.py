"""Loading a staging model."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from merit_staging.core.archive import BUNDLED, Archive, read_archive
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path, version_of
from merit_staging.core.records import ModelInfo
from merit_staging.inference.card import StagingCard
from merit_staging.inference.networks import Networks


@dataclass(frozen=True, eq=False)
class Model:
    path: Path
    archive: Archive[StagingCard] = field(repr=False)

    @property
    def card(self) -> StagingCard:
        return self.archive.card

    @property
    def info(self) -> ModelInfo:
        return self.archive.info

    @cached_property
    def networks(self) -> dict[str, Networks]:
        """Each image source's networks, by its sequence."""
        graphs = self.archive.graphs
        return {key: Networks(graphs[name] for name in each.graphs) for key, each in self.card.image_sources.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process opens the file for itself, once.
        return load_model, (self.path,)


def load_model(source: PathLike | Model | None) -> Model:
    """Open a staging model, to read its card or to stage many patients with it.

    Args:
        source: A `.merit` file, a run's folder, or "demo" for the bundled model of simulated patients.

    Example:
        `print(load_model("run/model.merit").card.describe())`
    """
    if isinstance(source, Model):
        return source
    if source is None:
        raise MeritError(
            "no_model",
            "Staging needs a model, and none that is fit for real patients can be bundled.",
            "Train one with `merit train COHORT --out RUN` and give --model RUN/model.merit; "
            "`merit measure` needs no model, and `merit demo` shows a simulated patient.",
        )
    path = (BUNDLED / "demo.merit" if source == "demo" else user_path(source)).resolve()
    path = path / "model.merit" if path.is_dir() else path
    return _open(path, version_of(path))


@lru_cache(maxsize=2)
def _open(path: Path, version: object) -> Model:
    return Model(path, read_archive(path, StagingCard))
