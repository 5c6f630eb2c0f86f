"""`extract`'s closing count."""

from pdembed.embeddings import Embeddings
from pdembed.embeddings.speakers import SPEAKER
from pdembed.embeddings.tables import doubtful
from pdembed.errors import listing
from pdembed.report.text import count


def closing_count(data: Embeddings, n_embedded: int, n_capped: int) -> str:
    """Say what became of a source's files, and what the user should look at."""
    meta, labels = data.meta, data.skipped["label"]
    by_class = {"patients'": labels == 1, "controls'": labels == 0, "unlabelled": labels.isna()}
    classes = ", ".join(f"{own.sum():,} {name}" for name, own in by_class.items() if own.any())
    counts = {
        "embedded": n_embedded,
        "already in the cache": len(data) - n_embedded,
        f"skipped ({classes})": len(labels),
        "past their speaker's cap on clips": n_capped,
    }
    parts = ", ".join(f"{number:,} {what}" for what, number in counts.items() if number)
    lines = [f"{count(sum(counts.values()), 'file')}: {parts}."]
    if meta["speech_duration"].notna().all():
        share = meta["clip_duration"].sum() / meta["speech_duration"].sum()
        whole = all(recipe.whole for recipe in data.recipes.values())
        advice = "" if whole or share > 0.995 else "; whole=True uses all of it"
        lines.append(f"The clips hold {share:.0%} of the speech that was found{advice}.")
    people = meta.groupby("recording_id")[list(SPEAKER)].transform("nunique").max(axis=1)
    copies = {
        "one recording under two speakers, who now count as one person": (people > 1).to_numpy()
    }
    for what, rows in (doubtful(meta) | copies).items():
        if rows.any():
            lines.append(
                f"{what.capitalize()} ({count(rows.sum(), 'file')}): "
                f"{listing(meta['path'][rows], 2)}."
            )
    return "\n".join(lines)
