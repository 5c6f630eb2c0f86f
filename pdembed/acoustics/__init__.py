"""Named acoustic measures of each recording, from Praat or openSMILE."""

from pdembed.acoustics.api import acoustic_features, stored_features
from pdembed.acoustics.sets import SETS

__all__ = ["SETS", "acoustic_features", "stored_features"]
