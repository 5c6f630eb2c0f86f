"""Domain-adversarial training, on embeddings and on spectrograms, and distances between corpora.

The method is that of Ibarra, Arias-Londoño, Zañartu and Godino-Llorente, Bioengineering
10(11):1316, 2023. `layers`, `networks` and `training` need torch, so they are imported late.
"""

from pdembed.adversarial.distances import kl_divergence, total_variance
from pdembed.adversarial.head import AdversarialHeadClassifier
from pdembed.adversarial.segments import mel_segments
from pdembed.adversarial.spectrogram import SpectrogramClassifier

__all__ = [
    "AdversarialHeadClassifier",
    "SpectrogramClassifier",
    "kl_divergence",
    "mel_segments",
    "total_variance",
]
