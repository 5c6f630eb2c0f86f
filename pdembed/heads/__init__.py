"""Estimators on pooled vectors, their solvers and their files."""

from pdembed.heads.base import Head
from pdembed.heads.default import HeadClassifier
from pdembed.heads.files import load_model
from pdembed.heads.paper import PaperHeadClassifier
from pdembed.heads.rows import Rows

__all__ = ["Head", "HeadClassifier", "PaperHeadClassifier", "Rows", "load_model"]
