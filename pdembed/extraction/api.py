"""`extract`: recordings in, cached embeddings out."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import pandas as pd

from pdembed import corpora
from pdembed.audio import ClipRecipe
from pdembed.audio.conditions import Augmentation
from pdembed.backbone.checkpoint import checkpoint_of, chosen_layers, find_checkpoint
from pdembed.backbone.identity import DEFAULT_BACKBONE, early_layers
from pdembed.cache import access
from pdembed.cache.contents import VECTOR_FACTS, Contents
from pdembed.corpora.left_out import LeftOut
from pdembed.embeddings import Embeddings
from pdembed.errors import PdembedError, listing
from pdembed.extraction.copies import with_copies
from pdembed.extraction.engine import Engine
from pdembed.extraction.outcome import closing_count
from pdembed.extraction.update import Update
from pdembed.options import check_count


def extract(
    source: Any,
    cache: str | os.PathLike[str] = "embeddings.h5",
    *,
    corpus: str | None = None,
    backbone: str | os.PathLike[str] | None = None,
    layers: Literal["all"] | int | Iterable[int] = "all",
    precision: str = "auto",
    device: str = "auto",
    recipe: ClipRecipe | Mapping[str, ClipRecipe] | None = None,
    whole: bool | None = None,
    augment: int = 0,
    client: Any = None,
    progress: bool = True,
    **reading: Any,
) -> Embeddings:
    """Embed the recordings that the cache lacks, and return those of this source.

    It adds and updates, and never removes. A vector is reused for the same file content and clip
    settings, so corrected labels or a moved folder cost nothing. Work is saved every few seconds:
    after an interruption, call it again.

    Parameters
    ----------
    source : path, DataFrame, or a list of them
        A corpus's folder or a manifest, as for `read_corpus`.
    cache : path
        The HDF5 file, which is made if it does not exist.
    corpus : str, optional
        The corpus's name, as for `read_corpus`.
    backbone : str or path, optional
        A Wav2Vec2, HuBERT, WavLM or Whisper checkpoint: its name on huggingface.co, or its folder.
        By default the cache's own or, for a new cache, ``facebook/wav2vec2-base-960h``.
    layers : "all", int or list of int
        The layers to store. The backbone stops after the highest.
    precision : {"auto", "float32"}
        ``"auto"`` takes bfloat16 where the CPU has it, else int8 for the default backbone, and
        float16 on CUDA. ``"float32"`` is the
        exact path, and embeds again what was stored in a lower precision.
    device : {"auto", "cpu", "cuda", "cuda:N"}
    recipe : ClipRecipe or mapping of corpus name to ClipRecipe, optional
        Clip settings in place of each corpus's own.
    whole : bool, optional
        Embed all of each recording's speech, and not one clip. By default, as the cache has it.
    augment : int
        Also store this many degraded copies of each clip, for ``HeadClassifier(robust=True)``.
    client : dask.distributed.Client, optional
        Decode and embed on this cluster's workers. This process remains the only writer.
    progress : bool
        Show a bar and a closing count on standard error.
    **reading
        `read_corpus`'s other options: ``columns``, ``labels``, ``sex``, ``sheet``, ``speaker``,
        ``task``, ``channel``, ``participants``, ``diagnoses`` and ``other_people``.

    Returns
    -------
    Embeddings
        The source's usable rows within the recipe's cap, in its order. ``.skipped`` lists the
        files that gave no clip.

    Raises
    ------
    PdembedError
        If the source is ambiguous or has no usable file, or the backbone cannot be found.
    CacheError
        If the cache cannot be written, or holds another backbone, other clip settings for one of
        these corpora, or the same recordings in another corpus.
    """
    check_count("augment", augment, 0)
    table = corpora.read_corpus(source, corpus=corpus, **reading)
    left_out = table.attrs.pop("skipped", LeftOut()).table()
    table = _without_fact_columns(table)
    recipes = _recipes_of(table, recipe)
    path = access.cache_path(cache)
    with access.locked(path):
        contents = Contents.read(path) if access.exists(path) else Contents(path)
        for name, own in recipes.items():
            as_stored = own.whole or contents.recipes.get(name, own).whole
            recipes[name] = replace(own, whole=as_stored if whole is None else whole)
        contents.refuse_other_recipes(recipes)
        stored = contents.backbone
        if stored and (backbone is None or (stored.revision and backbone == stored.name)):
            engine = Engine(partial(checkpoint_of, stored), precision, device, client, progress)
            identity = stored
        else:
            find = partial(find_checkpoint, backbone or DEFAULT_BACKBONE)
            engine = Engine(find, precision, device, client, progress)
            identity = engine.checkpoint.identity
            contents.refuse_other_backbone(identity)
        wanted = chosen_layers(layers, identity.n_layers)
        update = Update(table, recipes, contents, identity, wanted, engine)
        data = update.run(left_out)
    if augment:
        copies = [Augmentation(number) for number in range(augment)]
        options = {"precision": precision, "device": device, "client": client, "progress": progress}
        data = with_copies(data, copies, early_layers(wanted, identity.n_layers), **options)
    if progress:
        print(closing_count(data, update.n_embedded, update.n_capped), file=sys.stderr)
    return data


def _recipes_of(
    table: pd.DataFrame, recipe: ClipRecipe | Mapping[str, ClipRecipe] | None
) -> dict[str, ClipRecipe]:
    """Give each corpus of the table the recipe that is asked for, or else its own."""
    names = table.drop_duplicates("corpus").set_index("corpus")["recipe"]
    own = {str(corpus): corpora.RECIPES[name] for corpus, name in names.items()}
    if isinstance(recipe, ClipRecipe):
        return dict.fromkeys(own, recipe)
    asked = {} if recipe is None else recipe
    if not isinstance(asked, Mapping) or not all(
        corpus in own and isinstance(each, ClipRecipe) for corpus, each in asked.items()
    ):
        raise PdembedError(
            f"recipe= takes a ClipRecipe, or a dict of them by corpus name: {listing(own)}."
        )
    return own | dict(asked)


def _without_fact_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Make room for the facts about each clip, losing none of the user's own columns."""
    if "audio_id" in table and "clip_duration" in table:  # It is an earlier result's meta.
        return table.drop(columns=list(VECTOR_FACTS), errors="ignore")
    return table.rename(columns={name: f"manifest_{name}" for name in VECTOR_FACTS})
