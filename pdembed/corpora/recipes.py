"""Each published corpus's clip recipe, by the name in a table's ``recipe`` column."""

from pdembed.audio.recipe import ClipRecipe

RECIPES: dict[str, ClipRecipe] = {
    "default": ClipRecipe(),
    "ah": ClipRecipe(stitch=True),
    "ewa_db": ClipRecipe(stitch=True, cap_by="vowel_or_other"),
    "ipvs": ClipRecipe(remove_dc=True, highpass_hz=70, hum_hz=50),
    # The calls start with ringing, and the interviewer is the quieter voice.
    "mdvr_kcl": ClipRecipe(
        skip_start=40,
        highpass_hz=70,
        vad_mode=3,
        gate_percentiles=(65, 60, 55, 50, 45, 40, 35),
        stitch=True,
        level_last=True,
        split_fractions=(0.5, 0.2, 0.3),
    ),
    "neurovoz": ClipRecipe(),
    "pc_gita": ClipRecipe(),
    "svd": ClipRecipe(),
}
