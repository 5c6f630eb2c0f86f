"""Whether the label follows from anything but the voice, within each corpus."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pdembed.embeddings import Embeddings
from pdembed.errors import listing
from pdembed.evaluation.estimates import Estimate
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.scored import Scored
from pdembed.options import check_count
from pdembed.studies.auditing import probes
from pdembed.studies.auditing.probes import Probe
from pdembed.studies.crossing import labelled

ALL = "(all)"
# Of false alarms over all checks and corpora together.
RISK = 0.01
FEWEST_PER_CLASS = 3
# Each number's column, and what patients' values are if lower and if higher.
NUMBERS = {
    "age": ("age", "patients are younger", "patients are older"),
    "duration": ("source_duration", "patients' files are shorter", "patients' files are longer"),
    "level": ("source_level", "patients' files are quieter", "patients' files are louder"),
    "task mix": (
        "vowel",
        "vowels are rarer among patients' clips",
        "vowels are commoner among patients' clips",
    ),
}
CATEGORIES = {"sex": "sex", "sample rate": "source_rate"}
PAUSES = "pause spectrum"
CONSTANT = "The same for every speaker."
CHECKS = ("age", "sex", "sample rate", "duration", "level", PAUSES, "task mix")
TOO_FEW = f"Needs {FEWEST_PER_CLASS} patients and {FEWEST_PER_CLASS} controls."
SHORTCUT_CAPTION = (
    "Each check predicts the label from one fact alone, speaker by speaker. The p value comes from "
    "shuffling labels between the corpus's speakers; the adjusted one allows for all checks "
    f"together, and flags a check at {RISK} or under."
)


@dataclass(frozen=True, eq=False)
class People:
    """Clips, and one label for each of their speakers, who are numbered from 0."""

    data: Embeddings
    speaker: np.ndarray
    y: np.ndarray

    @classmethod
    def of(cls, data: Embeddings) -> "People":
        """Of someone who became a patient between visits, keep the clips as a patient."""
        speaker, labels = np.unique(data.groups, return_inverse=True)[1], data.y
        y = (np.bincount(speaker, labels) > 0).astype(int)
        kept = labels == y[speaker]
        return cls(data[kept], speaker[kept], y)

    @property
    def testable(self) -> bool:
        """Whether there are enough patients and controls to test anything."""
        return bool(np.bincount(self.y, minlength=2).min() >= FEWEST_PER_CLASS)

    def means(self, values: Any, *, by_task: bool = False) -> np.ndarray:
        """Average clips' values for each speaker, if asked as departures from their task's mean."""
        task = pd.factorize(self.data.meta["task"])[0] if by_task else None
        return probes.speaker_means(values, self.speaker, task)

    def first(self, column: str) -> pd.Series:
        """Return each speaker's greatest value of a column."""
        return self.data.meta[column].groupby(self.speaker).max()

    def row(self, probe: Probe | str, bootstrap: Bootstrap) -> dict[str, Any]:
        """Give a probe's columns; or, for the reason why there is none, their gaps."""
        if isinstance(probe, str):
            return (
                {"speakers": len(self.y)}
                | Estimate().columns("auroc")
                | {"p_value": np.nan, "note": probe}
            )
        known = ~np.isnan(probe.scores)
        scored = Scored.of(
            self.y, probe.scores, np.arange(len(known)), dependence=probe.out_of_fold
        )
        auroc = bootstrap.estimate(scored[known])
        why = "Known for one class only." if np.isnan(auroc) else ""
        p_value = np.nan if why else probe.p_value
        return (
            {"speakers": int(known.sum())}
            | auroc.columns("auroc")
            | {"p_value": p_value, "note": why}
        )


def each_corpus(data: Embeddings) -> Iterator[tuple[str, People]]:
    """Yield each corpus's name and speakers."""
    for corpus in sorted(data.meta["corpus"].unique()):
        yield corpus, People.of(data[(data.meta["corpus"] == corpus).to_numpy()])


def shortcut_checks(
    data: Embeddings, *, n_permutations: int = 999, random_state: int | None = 1337
) -> pd.DataFrame:
    """Test how well the label follows from age, sex and the recording conditions, each alone.

    A row per corpus and check gives a speaker-level ``auroc``, and a ``p_value`` from permuting
    labels between that corpus's speakers. ``adjusted_p_value`` allows for all rows together, and
    ``flagged`` marks those at or under 0.01. A last row tests the label against the corpus.
    """
    check_count("n_permutations", n_permutations, 199)  # Fewer could flag nothing.
    data = labelled(data)[0]
    bootstrap, rng = Bootstrap(500, random_state), np.random.default_rng(random_state)
    found: list[tuple[str, str, People, Probe | str]] = []
    for corpus, people in each_corpus(data):
        labels = probes.permuted_labels(people.y, n_permutations, rng)
        found += [(corpus, check, people, _probe(people, check, labels, rng)) for check in CHECKS]
    if data.meta["corpus"].nunique() > 1:
        people = People.of(data)
        labels = probes.permuted_labels(people.y, n_permutations, rng)
        found.append((ALL, "corpus", people, _probe(people, "corpus", labels, rng)))
    # Westfall and Young: a check must beat the best of all checks under shuffled labels.
    tested = [probe.standardised for *_, probe in found if isinstance(probe, Probe)]
    best = np.max(tested or [np.zeros(1)], axis=0)
    table = []
    for corpus, check, people, probe in found:
        row = {"corpus": corpus, "check": check} | people.row(probe, bootstrap)
        adjusted, detail = np.nan, ""
        if isinstance(probe, Probe) and not row["note"]:
            adjusted = np.mean(best >= probe.standardised[0] - 1e-4)
            detail = _detail(people, check, probe) if adjusted <= RISK else ""
        more = {"adjusted_p_value": adjusted, "flagged": bool(adjusted <= RISK), "detail": detail}
        note = row.pop("note")
        table.append(row | more | {"note": note})
    return pd.DataFrame(table)


def _probe(people: People, check: str, labels: np.ndarray, rng: np.random.Generator) -> Probe | str:
    """Return a check's probe, or the reason why there is none."""
    meta = people.data.meta
    if not people.testable:
        return TOO_FEW
    if check == PAUSES:
        spectra = people.data.audio_features("pause_spectrum")
        if spectra is None:
            return "Not known."
        X = people.means(spectra, by_task=True)
        # Whether there is a pause depends on how a person speaks, so its absence must not count.
        if np.bincount(people.y[~np.isnan(X[:, 0])], minlength=2).min() < FEWEST_PER_CLASS:
            return "Too few files of patients or controls have a pause."
        return probes.vector_probe(X, labels, rng)
    column = NUMBERS[check][0] if check in NUMBERS else CATEGORIES.get(check, check)
    values = meta["task"] == "vowel" if check == "task mix" else meta.get(column)
    if values is None or values.isna().all():
        return "Not known."
    if check in NUMBERS:
        own = people.means(values.to_numpy(float), by_task=column.startswith("source"))[:, 0].round(
            4
        )
    else:
        own = pd.factorize(people.first(column), sort=True)[0]
    if len(np.unique(own[~np.isnan(own) if check in NUMBERS else own >= 0])) < 2:
        return CONSTANT
    return (probes.number_probe if check in NUMBERS else probes.category_probe)(own, labels)


def _detail(people: People, check: str, probe: Probe) -> str:
    if check == PAUSES:
        return "the background between words differs, as rooms and devices do"
    if check in NUMBERS:
        return NUMBERS[check][1 + (probe.direction > 0)]
    shares = pd.Series(people.y).groupby(people.first(CATEGORIES.get(check, check))).mean()
    name = "at {:g} Hz" if check == "sample rate" else "of {}"
    return "patients are " + listing(
        f"{share:.0%} {name.format(value)}" for value, share in shares.items()
    )
