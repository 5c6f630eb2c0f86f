"""Whole processes: every command, and `pdembed predict` against a minimal transformers script."""

import subprocess
import sys
import tempfile

from benchmarks.timing import BUILD, print_table, real_data, real_embeddings, seconds
from pdembed.backbone.checkpoint import find_checkpoint
from pdembed.backbone.identity import DEFAULT_BACKBONE

# It is given the model's folder, so that it spends no time on the network, and fits no head.
MINIMAL_SCRIPT = """
import sys, soundfile, soxr, torch
from transformers import Wav2Vec2Model
samples, rate = soundfile.read(sys.argv[2], dtype="float32")
clip = torch.tensor(soxr.resample(samples, rate, 16000)[:32000])[None]
with torch.inference_mode():
    model = Wav2Vec2Model.from_pretrained(sys.argv[1])
    print(model((clip - clip.mean()) / clip.std()).last_hidden_state.mean())
"""


def main():
    real_embeddings()
    cache, ah = BUILD / "voices.h5", real_data() / "ah"
    file = min(ah.glob("*/*.wav"))
    with tempfile.TemporaryDirectory() as folder:

        def took(*arguments, repeats=3):
            command = [sys.executable, *map(str, arguments)]
            options = {"cwd": folder, "check": True, "capture_output": True}
            return seconds(lambda: subprocess.run(command, **options), repeats)

        commands = {
            "--help": ((), 5),
            "extract (Ah, a new cache)": ((ah,), 1),
            "extract (Ah, again)": ((ah,), 3),
            "info (750 clips)": ((cache,), 3),
            "train (Ah, making its copies)": (("embeddings.h5",), 1),
            "train (Ah, again)": (("embeddings.h5",), 1),
            "predict (one file)": (("model.pdembed", file, "--task", "vowel"), 5),
            "evaluate (Ah)": (("embeddings.h5",), 1),
            "added-value (Ah)": (("embeddings.h5",), 1),
            "permutation-test (Ah)": (("embeddings.h5",), 1),
            "acoustics (Ah)": (("embeddings.h5",), 1),
            "explain (Ah)": (("embeddings.h5",), 1),
            "evaluate (750 clips)": ((cache,), 1),
            "audit (750 clips)": ((cache,), 1),
            "study (750 clips, one target)": ((cache, "--target", "svd"), 1),
            "adversarial (750 clips)": ((cache,), 1),
            "demo": ((), 1),
        }
        rows = []
        for name, (arguments, repeats) in commands.items():
            time = took("-m", "pdembed", name.split()[0], *arguments, repeats=repeats)
            rows.append({"command": f"pdembed {name}", "seconds": time})
            if name.startswith("predict"):
                model = find_checkpoint(DEFAULT_BACKBONE).folder
                peer = took("-c", MINIMAL_SCRIPT, model, file, repeats=repeats)
                rows[-1] |= {"transformers script (s)": peer, "ratio": peer / time}
    print_table("Commands, as whole processes", rows)


if __name__ == "__main__":
    main()
