"""The audit: what, other than the disease, a model could learn from the data."""

from pdembed.studies.auditing.result import Audit, audit

__all__ = ["Audit", "audit"]
