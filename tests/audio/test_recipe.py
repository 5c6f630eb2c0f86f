import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from pdembed.audio import ClipRecipe
from pdembed.corpora import RECIPES
from pdembed.errors import PdembedError


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_json_round_trip(recipe):
    stored = json.loads(json.dumps(recipe.to_dict()))
    assert stored == recipe.to_dict()
    assert {ClipRecipe.from_dict(stored)} == {recipe}


def test_equal_recipes_have_equal_json():
    spelt = ClipRecipe(vowel_duration=2, vad_mode=np.int64(2), split_fractions=[0.7, 0.15, 0.15])
    assert json.dumps(spelt.to_dict()) == json.dumps(ClipRecipe().to_dict())
    assert repr(replace(spelt, stitch=True)) == "ClipRecipe(stitch=True)"


def test_the_cap_and_split_do_not_change_the_cut():
    other = ClipRecipe(max_clips=None, cap_by="task", cap_random_state=1, split_fractions=(1, 0, 0))
    assert other.cut_settings() == ClipRecipe().cut_settings() != ClipRecipe(pad=0).cut_settings()


@pytest.mark.parametrize(
    "settings",
    [
        {"vad_mode": 4},
        {"frame_ms": 25},
        {"max_clips": 0},
        {"max_clips": 1.5},
        {"max_clips": True},
        {"pad": float("nan")},
        {"pad": None},
        {"vowel_duration": "2"},
        {"stitch": "no"},
        {"gate_percentiles": 65},
        {"split_fractions": (0.5, 0.5, 0.5)},
        {"hum_hz": 1000, "hum_notches": 8},
        {"from_the_future": 1},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(PdembedError, match=next(iter(settings))):
        ClipRecipe.from_dict(settings)


@pytest.mark.parametrize(
    ("part", "unwanted"),
    [("audio", {"pandas"}), ("corpora", {"pooch", "python_calamine", "openpyxl"})],
)
def test_imports_stay_light(part, unwanted):
    code = f"import sys, pdembed.{part}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"torch", "scipy", "soundfile", *unwanted}
