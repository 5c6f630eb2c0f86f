"""What a paper needs: who took part, and the methods, from the settings that were really used."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from pdembed import __version__
from pdembed.audio import ClipRecipe
from pdembed.embeddings import Embeddings
from pdembed.embeddings.outcomes import Outcome
from pdembed.errors import listing
from pdembed.evaluation.intervals import Bootstrap
from pdembed.options import as_list
from pdembed.report.text import count, joined

REFERENCES = {
    "Baevski et al., 2020": "Baevski A, Zhou Y, Mohamed A, Auli M. wav2vec 2.0: a framework for "
    "self-supervised learning of speech representations. NeurIPS, 2020.",
    "Chen et al., 2022": "Chen S, Wang C, Chen Z, et al. WavLM: large-scale self-supervised "
    "pre-training for full stack speech processing. IEEE JSTSP, 2022.",
    "Forman and Scholz, 2010": "Forman G, Scholz M. Apples-to-apples in cross-validation studies. "
    "SIGKDD Explorations, 2010.",
    "Ganatra, 2026": "Ganatra. Limited target data calibration improves cross-dataset transfer for "
    "Parkinson's disease detection from speech. NHSJS, 2026.",
    "Hand and Till, 2001": "Hand DJ, Till RJ. A simple generalisation of the area under the ROC "
    "curve for multiple class classification problems. Machine Learning, 2001.",
    "Hsu et al., 2021": "Hsu WN, Bolte B, Tsai YHH, et al. HuBERT: self-supervised speech "
    "representation learning by masked prediction of hidden units. IEEE/ACM TASLP, 2021.",
    "Ibarra et al., 2023": "Ibarra EJ, Arias-Londoño JD, Zañartu M, Godino-Llorente JI. Towards a "
    "corpus (and language)-independent screening of Parkinson's disease from voice and speech "
    "through domain adaptation. Bioengineering 10(11):1316, 2023.",
    "Li et al., 2018": "Li F, Morgan KL, Zaslavsky AM. Balancing covariates via propensity score "
    "weighting. JASA, 2018.",
    "Lin, 1989": "Lin LI. A concordance correlation coefficient to evaluate reproducibility. "
    "Biometrics, 1989.",
    "McGraw and Wong, 1996": "McGraw KO, Wong SP. Forming inferences about some intraclass "
    "correlation coefficients. Psychological Methods, 1996.",
    "Pedregosa et al., 2011": "Pedregosa F, Varoquaux G, Gramfort A, et al. Scikit-learn: machine "
    "learning in Python. JMLR, 2011.",
    "Radford et al., 2023": "Radford A, Kim JW, Xu T, et al. Robust speech recognition via "
    "large-scale weak supervision. ICML, 2023.",
    "Rao and Wu, 1988": (
        "Rao JNK, Wu CFJ. Resampling inference with complex survey data. JASA, 1988."
    ),
    "Westfall and Young, 1993": (
        "Westfall PH, Young SS. Resampling-based multiple testing. Wiley, 1993."
    ),
    "Wilson, 1927": "Wilson EB. Probable inference, the law of succession, and statistical "
    "inference. JASA, 1927.",
}
_BACKBONES = {
    "whisper": "Radford et al., 2023",
    "wavlm": "Chen et al., 2022",
    "hubert": "Hsu et al., 2021",
    "wav2vec2": "Baevski et al., 2020",
}
_TOLD = (
    "target_dbfs",
    "vad_mode",
    "vowel_duration",
    "other_duration",
    "whole",
    "stitch",
    "max_clips",
    "split_fractions",
)


def participants(data: Embeddings, outcome: Outcome | None = None) -> pd.DataFrame:
    """Describe each corpus and group: speakers, sex, age, recordings and excluded files."""
    by_class = outcome is not None and outcome.column != "label" and bool(outcome.classes)
    column = outcome.column if outcome and by_class else "label"
    names = {} if by_class else {1: "patients", 0: "controls"}
    meta, skipped = data.meta, data.skipped[data.skipped["corpus"].isin(data.people.corpora)]
    known = meta.drop_duplicates(["corpus", "speaker"]).set_index(["corpus", "speaker"])[column]
    of_speaker = known.reindex(pd.MultiIndex.from_frame(skipped[["corpus", "speaker"]])).to_numpy()

    def grouped(table: pd.DataFrame, values: Any) -> dict[Any, pd.DataFrame]:
        group = ["unlabelled" if pd.isna(own) else str(names.get(own, own)) for own in values]
        return dict(list(table.groupby([table["corpus"].to_numpy(), np.array(group, object)])))

    kept, lost = (
        grouped(meta, meta[column]),
        grouped(skipped, of_speaker if by_class else skipped["label"]),
    )
    table = []
    for corpus, group in sorted({*kept, *lost}):
        clips, gone = kept.get((corpus, group), meta[:0]), lost.get((corpus, group), skipped[:0])
        people = clips.groupby("speaker").agg(sex=("sex", "first"), age=("age", "mean"))
        table.append(
            {"corpus": corpus, "group": group, "speakers": len(people)}
            | {
                name: int((people["sex"] == code).sum())
                for code, name in (("F", "female"), ("M", "male"))
            }
            | {"age": people["age"].mean(), "age_sd": people["age"].std()}
            | {"age_min": people["age"].min(), "age_max": people["age"].max()}
            | {"recordings": len(clips), "excluded_recordings": len(gone)}
            | {"excluded_speakers": len(set(gone["speaker"].dropna()) - set(people.index))}
        )
    return pd.DataFrame(table)


def methods(data: Embeddings, heads: Iterable[Any], design: str, statistics: str) -> dict[str, str]:
    """Return the paragraphs of a methods section by their headings, the references last."""
    models = " ".join(_model(head, data) for head in heads)
    paragraphs = {
        "Recordings": _recordings(data),
        "Features": _features(data),
        "Models": models,
        "Design": design,
        "Statistics": f"{statistics} The analysis used pdembed {__version__}.".strip(),
    }
    text = " ".join(paragraphs.values())
    cited = "\n".join(f"- {entry}" for key, entry in REFERENCES.items() if key in text)
    return {name: own for name, own in (paragraphs | {"References": cited}).items() if own}


def about_folds(n_folds: int, n_repeats: int, seed: int | None) -> str:
    """Describe repeated cross-validation."""
    return (
        f"Speakers were dealt into {n_folds} folds, stratified by corpus and outcome, with all "
        "recordings of a speaker, and any copies of them, in one fold. Each fold was scored by a "
        f"model that was fitted on the others. This was done {count(n_repeats, 'time')} (seed "
        f"{seed}), and metrics were averaged over the repeats. The AUROC compared only speakers of "
        "the same corpus and fold (Forman and Scholz, 2010)."
    )


def about_intervals(bootstrap: Bootstrap) -> str:
    """Describe pooling and the bootstrap."""
    return (
        "A speaker's score was the mean over the recordings of a visit, on the log-odds scale for "
        f"probabilities. 95% intervals came from {bootstrap.n_rounds:,} bootstrap resamples of "
        "speakers within each class (Rao and Wu, 1988), whose variance gave the effective size of "
        "a Wilson interval (Wilson, 1927). Where models were fitted on the other folds, the "
        "variance of a ranking was raised by up to a factor of two for their dependence. "
        "Differences between models were paired by speaker."
    )


def _recordings(data: Embeddings) -> str:
    corpora, meta = data.people.corpora, data.meta
    lost = data.skipped[data.skipped["corpus"].isin(corpora)]
    text = (
        f"We analysed {count(len(data), 'recording')} ({listing(sorted(meta['task'].unique()))}) "
        f"of {count(len(np.unique(data.groups)), 'speaker')} from {listing(corpora, 20)}."
    )
    if len(lost):
        reasons = lost["reason"].str.partition(":")[0].value_counts()
        text += (
            f" Excluded were {count(len(lost), 'file')}: "
            f"{listing(f'{n} {why}' for why, n in reasons.items())}."
        )
    by_recipe: dict[ClipRecipe, list[str]] = {}
    for corpus in corpora:
        if corpus in data.recipes:
            by_recipe.setdefault(data.recipes[corpus], []).append(corpus)
    return " ".join([text, *(_recipe(own, names) for own, names in by_recipe.items())])


def _recipe(recipe: ClipRecipe, corpora: list[str]) -> str:
    source = "all speech, joined" if recipe.stitch else "the longest stretch of speech"
    lengths = (
        f"{recipe.vowel_duration:g} s for a sustained vowel and {recipe.other_duration:g} s "
        "otherwise"
    )
    clip = (
        f"All speech was used, in windows of {lengths}."
        if recipe.whole
        else f"One clip was cut from {source}: at most {lengths}."
    )
    other = [
        f"{f.name}={getattr(recipe, f.name)}"
        for f in fields(recipe)
        if f.name not in _TOLD and getattr(recipe, f.name) != f.default
    ]
    return (
        f"In {listing(corpora, 20)}, audio was resampled to 16 kHz and levelled towards "
        f"{recipe.target_dbfs:g} dBFS, and speech was found with WebRTC's detector (mode "
        f"{recipe.vad_mode}) or, where that found too little, by energy, following Ganatra, 2026. "
        + clip
        + (
            f" At most {recipe.max_clips} recordings were used for each speaker, visit and task."
            if recipe.max_clips
            else ""
        )
        + (f" Further settings were {listing(other, 40)}." if other else "")
    )


def _features(data: Embeddings) -> str:
    if data.backbone is None:
        named = (
            f": {listing(data.feature_names, 20)}" if data.feature_names else ", computed elsewhere"
        )
        return f"Each recording was described by {count(data.shape[1], 'feature')}{named}."
    name = data.backbone.name.replace("\\", "/")
    name = (
        name if data.backbone.revision else name.rpartition("/")[2]
    )  # A folder's path is private.
    source = next((f"; {own}" for word, own in _BACKBONES.items() if word in name.lower()), "")
    precision = (
        listing(sorted(data.meta["precision"].unique())) if "precision" in data.meta else "float32"
    )
    return (
        f"Clips were passed, without padding, through the frozen speech model {name} (revision "
        f"{(data.backbone.revision or data.backbone.fingerprint)[:8]}{source}), computed in "
        f"{precision}. Each layer was summarised by its mean and standard deviation over time."
    )


def _model(head: Any, data: Embeddings) -> str:
    """Describe a fitted head."""
    kind, settings = type(head).__name__, head.get_params(deep=False)
    stats = " and ".join(head.stats_).replace("std", "standard deviation")
    layers = "layer {}" if len(head.layers_) == 1 else "layers {}, averaged"
    layers = layers.format(listing(head.layers_, 70))
    read = f"the {stats} of {layers}" if data.backbone else "these features"
    descriptions = {
        "HeadClassifier": f"an L2-penalised logistic regression on {read}",
        "HeadRegressor": f"a ridge regression of {settings.get('outcome')} on {read}",
        "PaperHeadClassifier": (
            "the head of Ganatra, 2026 (layer norm, dropout and a linear map, trained with Adam) "
            f"on {read}"
        ),
        "EstimatorHead": (
            f"a scikit-learn classifier (Pedregosa et al., 2011) on {read}, standardised"
        ),
        "AdversarialHeadClassifier": (
            f"a small network with gradient reversal (Ibarra et al., 2023) on {read}"
        ),
        "SpectrogramClassifier": "a network on log-mel segments of the audio (Ibarra et al., 2023)",
    }
    text = (
        f"One model was {descriptions.get(kind, f'a custom head on {read}')}, with vowels and "
        "other tasks apart."
    )
    if kind == "HeadClassifier" and head.centre and head.balance:
        text += (
            " Each corpus was centred between its classes; classes, and speakers within them, "
            "weighed alike."
        )
    if columns := as_list(settings.get("adjust") or ()):
        how = (
            "by overlap weights (Li et al., 2018)"
            if kind == "HeadClassifier"
            else "by partialling them out in training"
        )
        text += f" It was adjusted for {joined(columns)}, {how}."
    if settings.get("robust"):
        text += (
            " It was penalised for scoring a recording differently from its copies with "
            "synthetic noise, rooms, filters and codecs."
        )
    shown = (
        f"{k}={' '.join(repr(v).split())}" for k, v in settings.items() if k != "segment_folder"
    )
    return f"{text} Its settings were {kind}({', '.join(shown)})."
