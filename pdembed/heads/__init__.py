"""Estimators on pooled vectors, their solvers and their files."""

from pdembed.heads.base import Head
from pdembed.heads.default import HeadClassifier
from pdembed.heads.estimator import EstimatorHead
from pdembed.heads.files import load_model
from pdembed.heads.model import Model
from pdembed.heads.paper import PaperHeadClassifier
from pdembed.heads.regressor import HeadRegressor
from pdembed.heads.rows import Rows

__all__ = [
    "EstimatorHead",
    "Head",
    "HeadClassifier",
    "HeadRegressor",
    "Model",
    "PaperHeadClassifier",
    "Rows",
    "load_model",
]
