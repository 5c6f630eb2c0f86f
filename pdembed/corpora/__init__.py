"""Folders and manifests become one validated table."""

from pdembed.corpora.cap import cap_order
from pdembed.corpora.download import fetch
from pdembed.corpora.ipvs import locate
from pdembed.corpora.recipes import RECIPES
from pdembed.corpora.table import read_corpus
from pdembed.corpora.values import normalise_meta

__all__ = ["RECIPES", "cap_order", "fetch", "locate", "normalise_meta", "read_corpus"]
