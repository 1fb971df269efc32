"""Multivariate detectors that score the asset as a whole, by their names in the config."""

from monitor.detectors.process.base import ProcessDetector
from monitor.detectors.process.clusters import Cluster, RelativeCluster
from monitor.detectors.process.dynamic import Dynamic
from monitor.detectors.process.information import Information
from monitor.detectors.process.likelihood import Gaussian, Mixture
from monitor.detectors.process.proximity import Knn, Lof, RelativeDensity, Svm
from monitor.detectors.process.reconstruction import Autoencoder, Pca
from monitor.detectors.process.relation import Relation

_DETECTOR_CLASSES: tuple[type[ProcessDetector], ...] = (
    Dynamic,
    Relation,
    Gaussian,
    Pca,
    Autoencoder,
    Mixture,
    Knn,
    RelativeDensity,
    Lof,
    Cluster,
    RelativeCluster,
    Svm,
    Information,
)
DETECTORS = {kind.name: kind for kind in _DETECTOR_CLASSES}
