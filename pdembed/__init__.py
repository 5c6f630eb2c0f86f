"""Cached Wav2Vec2 embeddings and cross-corpus studies of Parkinson's disease in speech.

For research, never for diagnosis.
"""

import lazy_loader

# The names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

__version__ = "0.2.0"
