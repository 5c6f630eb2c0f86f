"""Finished fits in a folder, so that a long study resumes where it stopped."""

from dataclasses import dataclass
from pathlib import Path

import joblib

from pdembed import __version__
from pdembed.errors import PdembedError
from pdembed.heads import load_model
from pdembed.saving import unwritable
from pdembed.validation.fitting import Fitter
from pdembed.validation.plans import Fit, Plan


@dataclass(frozen=True)
class Checkpoints:
    """Model files, each named by a digest of all that made it, so that none can go stale."""

    folder: Path
    fitter: Fitter

    def __post_init__(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise unwritable(self.folder, error, "Name another folder for checkpoints.") from error

    def file(self, plan: Plan) -> Path:
        own = self.fitter.unfitted(plan).fingerprint(self.fitter.data[plan.train])
        start = plan.init and self.file(plan.init.plan).name
        return self.folder / f"{joblib.hash(repr([__version__, own, start]), 'sha1')}.model"

    def read(self, plan: Plan) -> Fit | None:
        if (file := self.file(plan)).exists():
            try:
                return Fit(plan, [load_model(file)])
            except PdembedError:
                file.unlink()  # Damaged: the fit is run again.
        return None

    def write(self, fit: Fit) -> None:
        for model in fit.models:
            model.save(self.file(fit.plan))
