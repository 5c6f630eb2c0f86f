"""Folders and manifests become one validated table."""

from pdembed.corpora.cap import cap_order
from pdembed.corpora.download import fetch
from pdembed.corpora.ipvs import locate
from pdembed.corpora.recipes import RECIPES
from pdembed.corpora.table import read_corpus
from pdembed.corpora.values import normalise_meta, task_of

__all__ = ["RECIPES", "cap_order", "fetch", "locate", "normalise_meta", "read_corpus", "task_of"]
