"""Joins corpora, audio, backbone and cache."""

from pdembed.extraction.api import extract

__all__ = ["extract"]
