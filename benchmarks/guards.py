"""What `predict` refuses and what it keeps, and its decisions at a stated prevalence."""

import tempfile
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import chirp, sawtooth, square

import pdembed
from benchmarks.timing import print_table, real_data, real_embeddings
from pdembed.audio.effects import coloured_noise

RATE = 16_000


def synthetic_impostors(rng):
    """Yield the name and 3 s of each of some sounds that are no voice."""
    time = np.arange(3 * RATE) / RATE

    def tones(*pitches):
        return sum(np.sin(2 * np.pi * pitch * time) for pitch in pitches)

    mains, pitch = rng.choice([50, 60]), rng.uniform(90, 400)
    yield "hum", tones(*(mains * np.arange(1, 8)))
    yield "sine", tones(rng.uniform(100, 3000))
    yield "dtmf", tones(rng.choice([697, 852]), rng.choice([1209, 1477])) * (time % 0.2 < 0.12)
    yield "chord", tones(pitch, 1.26 * pitch, 1.5 * pitch)
    yield "sawtooth", sawtooth(2 * np.pi * pitch * time)
    yield "square", square(2 * np.pi * pitch * time)
    yield "sweep", chirp(time, 100, 3, rng.uniform(1000, 4000))
    for slope, colour in enumerate(("white", "pink", "brown")):
        yield colour, coloured_noise(len(time), slope, rng)


def write_impostors(folder, n_each):
    rng, files = np.random.default_rng(0), []
    for number in range(n_each):
        for name, sound in synthetic_impostors(rng):
            files.append(Path(folder, f"{name}{number}.wav"))
            soundfile.write(files[-1], 0.1 * sound / sound.std(), RATE)
    return files


def refusals(data, folder):
    vowels, both = (pdembed.HeadClassifier().fit(own) for own in (data.select(corpus="ah"), data))
    cases = {
        "real vowels, /a/": (vowels, data.select(task="vowel").meta["path"], "vowel"),
        "real vowels, /i/": (vowels, real_data() / "other_vowels", "vowel"),
        "real sentences": (both, data.select(task="read").meta["path"], "read"),
        "sentences, to a vowel model": (vowels, data.select(task="read").meta["path"], None),
        "ambient sounds": (vowels, real_data() / "noise", None),
        "synthetic tones and noises": (vowels, write_impostors(folder, 10), None),
    }
    rows = []
    for name, (head, files, task) in cases.items():
        scored = pdembed.predict(head, files, task=task, progress=False)["score"].notna()
        rows.append({"files": name, "number": len(scored), "scored": scored.sum()})
    print_table("What gets a score", rows)


def healthy_cohorts(vowels):
    """Adapt to half of a corpus's controls, and count the alarms among the others."""
    rows = []
    for corpus in vowels.people.corpora:
        sources, healthy = vowels.exclude(corpus=corpus), vowels.select(corpus=corpus, label=0)
        rates = []
        for seed in range(20):
            heard, new = healthy.split((0.5, 0.5), seed)
            head = pdembed.HeadClassifier().fit(sources, adapt=heard, prevalence=0.05)
            rates.append(
                [head.predict(own).mean() for own in (new, vowels.select(corpus=corpus, label=1))]
            )
        alarms, caught = np.mean(rates, axis=0)
        rows.append({"target": corpus, "false-positive rate": alarms, "sensitivity": caught})
    print_table("With prevalence=0.05, on new speakers", rows)


def main():
    data = real_embeddings()
    with tempfile.TemporaryDirectory() as folder:
        refusals(data, folder)
    healthy_cohorts(data.select(task="vowel"))


if __name__ == "__main__":
    main()
