"""The cache's file format, its lock and its recovery. The only place that knows h5py."""

from pdembed.cache.contents import load
from pdembed.cache.maintenance import merge, remove, rename_corpus

__all__ = ["load", "merge", "remove", "rename_corpus"]
