"""Clips become pooled vectors. Importing this package does not import torch."""
