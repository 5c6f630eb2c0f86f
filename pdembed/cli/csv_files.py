"""The CSV files that commands write and read."""

import io
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdembed.errors import PdembedError, listing
from pdembed.saving import replacing, require_replaceable

if TYPE_CHECKING:
    import pandas as pd

    from pdembed import Embeddings


def csv_writer(
    out: str | None, kind: str, is_ours: Callable[[list[str]], bool], inputs: Iterable[object]
) -> Callable[["pd.DataFrame"], None]:
    """Check now that a table may be written, by the header of any file that is there."""
    from pdembed.report.text import write_csv

    if out is None:
        return lambda table: None
    path = Path(out).expanduser()
    is_stream = path.is_char_device() or path.is_fifo()
    if not is_stream:
        require_replaceable(
            path,
            kind,
            lambda start: is_ours(start.splitlines()[0].decode(errors="replace").split(",")),
            inputs,
        )

    def write(table: "pd.DataFrame") -> None:
        write_csv(table, text := io.StringIO())
        with path.open("wb") if is_stream else replacing(path, "Choose another --out.") as file:
            file.write(text.getvalue().encode(errors="replace"))

    return write


def scores_for(data: "Embeddings", file: str) -> tuple[Any, "Embeddings"]:
    """Return the scores in a table of ``path`` and ``score``, and the rows that they are of."""
    import numpy as np
    import pandas as pd

    from pdembed.corpora import read_corpus

    table = read_corpus(file, speaker=str, columns={"label": None}).rename(
        columns=lambda name: name.strip().lower()
    )
    if "score" not in table or table["score"].isna().all() or table["path"].duplicated().any():
        raise PdembedError(f"{file} needs a score column, and one row for each path.")
    given, table["score"] = table["score"], pd.to_numeric(table["score"], errors="coerce")
    if (wrong := given.notna() & ~np.isfinite(table["score"])).any():
        cells = (f"{given[row]!r} for {table['path'][row]}" for row in table.index[wrong])
        raise PdembedError(f"{file} has scores that are not numbers: {listing(cells, 3)}.")
    scores = data.meta["path"].map(table.set_index("path")["score"])
    if len(unknown := table["path"][~table["path"].isin(data.meta["path"])]) == len(table):
        raise PdembedError(f"No path of {file} is in the cache: {listing(unknown, 2)}.")
    if (lacking := scores.isna()).any():
        print(
            f"Left out for lack of a score: {lacking.sum():,} of the cache's {len(data):,} clips.\n"
        )
    return scores[~lacking].to_numpy(), data[~lacking]
