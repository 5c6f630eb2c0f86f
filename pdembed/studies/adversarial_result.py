"""Where the manual has `AdversarialStudy`."""

from pdembed.studies.adversarial.result import AdversarialStudy

__all__ = ["AdversarialStudy"]
