"""Listen for which recordings without a stated task are sustained vowels."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pdembed.audio import ClipRecipe
from pdembed.audio.listening import SPEECH, VOWEL, Cues, cues_of, sound_of
from pdembed.extraction.engine import on_threads
from pdembed.extraction.jobs import Request, clips_of, requests_for

# Where this share of a corpus's voices agree, a doubtful one goes with them.
_MOST = 0.7


def heard_as_vowels(table: pd.DataFrame, recipes: Mapping[str, ClipRecipe]) -> list[int]:
    """Return the index of each row that sounds like a sustained vowel."""
    vowels = []
    for _, own in table.groupby("corpus"):
        cues = {
            row: heard
            for some in on_threads(_listen, requests_for(own, recipes))
            for row, heard in some
        }
        sounds = [sound_of(each) for each in cues.values()]
        voices = sounds.count(VOWEL) + sounds.count(SPEECH)
        usual = next(
            (kind for kind in (VOWEL, SPEECH) if sounds.count(kind) > _MOST * voices), None
        )
        vowels += [row for row, each in cues.items() if sound_of(each, usual) == VOWEL]
    return vowels


def _listen(job: Sequence[Request]) -> list[tuple[int, Cues]]:
    clips = ((request.row, clip) for request, clip in clips_of(job))
    return [
        (row, cues_of(next(clip.windows()))) for row, clip in clips if not isinstance(clip, str)
    ]
