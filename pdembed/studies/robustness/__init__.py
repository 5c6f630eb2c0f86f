"""The robustness study: `api` plans it, `tables` measure it, and `result` tells it."""
