"""The in-memory data set, with speaker splits and draws beside it."""

from pdembed.embeddings.dataset import Embeddings
from pdembed.embeddings.draws import calibration_draws

__all__ = ["Embeddings", "calibration_draws"]
