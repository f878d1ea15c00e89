"""Outlier detection."""

from fastml.outliers._clusters import ClusterDetector
from fastml.outliers._ratio import OutliernessRatio
from fastml.outliers._z_score import ZScoreDetector

__all__ = ["ClusterDetector", "OutliernessRatio", "ZScoreDetector"]
