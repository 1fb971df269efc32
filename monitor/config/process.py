"""Settings of the process detectors, which score the asset as a whole."""

from importlib.util import find_spec
from typing import Annotated, Literal

from msgspec import Meta

from monitor.config.types import Section

DetectorName = Literal[
    "dynamic",
    "relation",
    "gaussian",
    "pca",
    "autoencoder",
    "mixture",
    "knn",
    "relative_density",
    "lof",
    "cluster",
    "relative_cluster",
    "svm",
    "information",
]
BUILT_IN_DETECTORS = ("dynamic", "relation", "gaussian", "pca", "information")


class ProcessSettings(Section, frozen=True):
    detectors: tuple[DetectorName, ...] = ()
    """Any one can raise the alert."""
    window: Annotated[int, Meta(ge=1, le=1000)] = 10
    """The rows that a score averages, or the hop if longer."""
    quantile: Annotated[float, Meta(ge=0.5, le=1)] = 0.98
    """The limit is this quantile of the cross-validated reference scores, times the margin."""
    margin: Annotated[float, Meta(gt=0, le=100)] = 1.5
    """The limit is this quantile of the cross-validated reference scores, times the margin."""
    wander: Annotated[float, Meta(ge=0, le=1e4)] = 30.0
    """The extra variance for a channel that drifts in the reference. 0 gives the textbook
    detectors."""
    fire_after: Annotated[int, Meta(ge=1)] = 2
    """Consecutive hops over a limit, or under all."""
    resolve_after: Annotated[int, Meta(ge=1)] = 6
    """Consecutive hops over a limit, or under all."""
    lags: Annotated[int, Meta(ge=1, le=8)] = 2
    """The earlier rows that `dynamic` predicts from."""
    explained: Annotated[float, Meta(gt=0, lt=1)] = 0.9
    """The fraction of variance that `pca` and the bottleneck of `autoencoder` keep."""
    neighbours: Annotated[int, Meta(ge=1, le=100)] = 10
    """The k of `knn`, `relative_density` and `lof`."""
    clusters: Annotated[int, Meta(ge=1, le=64)] = 5
    """For `cluster`, `relative_cluster` and `mixture`."""
    contamination: Annotated[float, Meta(gt=0, lt=0.5)] = 0.02
    """The reference's fraction of outliers, for `mixture` and `svm`."""

    def __post_init__(self) -> None:
        optional_names = [name for name in self.detectors if name not in BUILT_IN_DETECTORS]
        if optional_names and not find_spec("sklearn"):
            raise ValueError(
                f"{optional_names[0]} needs scikit-learn; run pip install 'sensor-monitor[process]'"
            )
