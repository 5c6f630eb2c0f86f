"""Joins corpora, audio, backbone and cache."""
