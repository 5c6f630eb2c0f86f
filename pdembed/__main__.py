"""``python -m pdembed``."""

from pdembed.cli import run

raise SystemExit(run())
