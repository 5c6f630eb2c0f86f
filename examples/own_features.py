"""Do my own features do as well as the embeddings?

Usage: python own_features.py CORPUS_FOLDER_OR_MANIFEST
"""

import sys

import numpy as np
from scipy.signal import welch

import pdembed

data = pdembed.extract(sys.argv[1], "voices.h5")

# Any (clips, dim) array will do. Here it is each clip's long-term spectrum.
spectra = [np.log(welch(data.clip(row), nperseg=128)[1] + 1e-12) for row in range(len(data))]
own = data.with_features(spectra)

head = pdembed.HeadClassifier()
print(pdembed.compare(pdembed.cross_evaluate(head, own), pdembed.cross_evaluate(head, data)))
