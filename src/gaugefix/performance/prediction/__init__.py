"""Predict a job's memory and its time for an iteration, without running it or loading MPI."""

from gaugefix.performance.prediction.iteration import Prediction, Times, predict
from gaugefix.performance.prediction.network import Cluster
from gaugefix.performance.prediction.search import default_grid, fastest_grid
from gaugefix.performance.prediction.speeds import DEFAULT_SPEEDS, Speeds, read_speeds
from gaugefix.performance.prediction.split import Split

__all__ = [
    "DEFAULT_SPEEDS",
    "Cluster",
    "Prediction",
    "Speeds",
    "Split",
    "Times",
    "default_grid",
    "fastest_grid",
    "predict",
    "read_speeds",
]
