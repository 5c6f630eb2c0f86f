import os
from pathlib import Path

import pytest

import pdembed


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings."""
    if "PDEMBED_DATA" not in os.environ:
        pytest.skip("PDEMBED_DATA does not name a folder of real recordings")
    return Path(os.environ["PDEMBED_DATA"]).resolve()


@pytest.fixture(scope="session")
def real_cache(real_data, request):
    """A cache of Ah, SVD and VOICED, kept between runs. Do not write to it."""
    cache = request.config.cache.mkdir("real") / "voices.h5"
    sources = [real_data / "ah", *(real_data / name / "manifest.csv" for name in ("svd", "voiced"))]
    pdembed.extract(sources, cache, progress=False)
    return cache


@pytest.fixture(scope="session")
def real_embeddings(real_cache):
    return pdembed.load(real_cache)
