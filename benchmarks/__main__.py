"""Rerun every timing, each in its own process. Run it on an idle computer."""

import os
import platform
import subprocess
import sys
from importlib.metadata import version

TIMINGS = (
    "extraction",
    "features",
    "robustness",
    "commands",
    "heads",
    "studies",
    "functions",
    "adversarial",
    "inputs",
    "scale",
)

libraries = (f"{name} {version(name)}" for name in ("torch", "transformers", "scikit-learn"))
print(platform.platform(), f"{os.cpu_count()} cores", *libraries, sep=", ", flush=True)
for name in TIMINGS:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)

print("\nWith oneDNN held to AVX2, as on a CPU without bfloat16:", flush=True)
options = ["--workloads", "mixed", "--precisions", "auto", "--peers", "alone", "onnx"]
subprocess.run(
    [sys.executable, "-m", "benchmarks.extraction", *options],
    env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"},
    check=True,
)
