"""The cache at scale: a million clips, a large unchanged corpus, and memory while embedding.

The million-clip cache holds synthetic vectors of three layers, and takes 19 GB in build/.
"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

import pdembed
from benchmarks.timing import BUILD, paper_sized_meta, print_table, synthetic_cache

LAYERS = [1, 2, 3]


def write_files(folder, count, seconds):
    """Write synthetic buzzes with a manifest, eight to a speaker."""
    folder.mkdir(parents=True)
    rng, clock = np.random.default_rng(), np.arange(int(seconds * 16000)) / 16000
    table = pd.DataFrame({"path": [f"{number}.wav" for number in range(count)], "task": "read"})
    for name in table["path"]:
        soundfile.write(folder / name, 0.2 * (rng.uniform(100, 250) * clock % 1 - 0.5), 16000)
    table.assign(speaker=table.index // 8).to_csv(folder / "manifest.csv", index=False)
    return folder


def open_and_select(cache):
    return pdembed.load(cache).select(corpus="ah", sex="F")


def read_selection(cache):
    open_and_select(cache).features(2)


def read_scattered(cache):
    pdembed.load(cache)[::100].features(2)


def extract(source, cache, layers):
    pdembed.extract(source, cache, layers=layers, progress=False)


def measured(job, *arguments):
    start = time.perf_counter()
    job(*arguments)
    took = time.perf_counter() - start
    # Linux's own figure: getrusage would include the parent's peak.
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return {"seconds": took, "peak memory (GB)": int(status["VmHWM"].split()[0]) * 1024 / 1e9}


def in_new_process(what, job, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return {"what": what} | process.submit(measured, job, *arguments).result()


def million(folder):
    cache = synthetic_cache("million", paper_sized_meta(122), LAYERS)
    rows = [
        in_new_process("open a million clips and select", open_and_select, cache),
        in_new_process("the same, and read a layer of the 5,000 selected", read_selection, cache),
        in_new_process("open, and read a layer of every 100th clip", read_scattered, cache),
    ]
    new, before = write_files(folder / f"new-{time.time_ns()}", 100, 2), cache.stat()
    rows.append(in_new_process("embed and add 100 clips", extract, new, cache, LAYERS))
    assert cache.stat().st_ino == before.st_ino
    rows[-1]["file grew by (MB)"] = (cache.stat().st_size - before.st_size) / 1e6
    return rows


def unchanged(folder):
    corpus, cache = BUILD / "many", BUILD / "many.h5"
    if not (corpus / "manifest.csv").exists():
        shutil.rmtree(corpus, ignore_errors=True)
        write_files(corpus, 8000, 0.5)
    extract(corpus, cache, [0])
    return [in_new_process("confirm 8,000 unchanged files", extract, corpus, cache, [0])]


def memory(folder):
    return [
        in_new_process(
            f"embed {count} files of 8 s, all layers",
            extract,
            write_files(folder / str(count), count, 8),
            folder / f"{count}.h5",
            "all",
        )
        for count in (40, 400)
    ]


def main(argv=()):
    parts = {part.__name__: part for part in (million, unchanged, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for name in parser.parse_args(argv).parts for row in parts[name](Path(folder))]
    print_table("Scale, each in a new process", rows)


if __name__ == "__main__":
    main(None)
