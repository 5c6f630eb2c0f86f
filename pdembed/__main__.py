"""``python -m pdembed``."""

from pdembed.cli import main

raise SystemExit(main())
