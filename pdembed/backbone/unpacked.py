"""Architectures that the packed path does not cover, through transformers, a clip at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
import transformers
from torch import Tensor

from pdembed.backbone.checkpoint import Checkpoint
from pdembed.backbone.packing import Packing, upload
from pdembed.backbone.weights import READ_ERRORS, damaged
from pdembed.errors import listing


class UnpackedModel:
    """The backbone in float32, up to the highest layer that is asked for."""

    def __init__(self, checkpoint: Checkpoint, layers: Sequence[int], device: torch.device) -> None:
        try:
            # Building the model draws random weights, which must not move the user's generator.
            with _silence(), torch.random.fork_rng([]):
                model, report = transformers.AutoModel.from_pretrained(
                    checkpoint.folder, dtype=torch.float32, output_loading_info=True
                )
        except READ_ERRORS as error:
            raise damaged(checkpoint, "cannot be read") from error
        if missing := set(report["missing_keys"]) - {"masked_spec_embed"}:
            raise damaged(checkpoint, f"lack {listing(sorted(missing), 3)}")
        del model.encoder.layers[max(*layers, 1) :]
        if model.config.do_stable_layer_norm:
            # A layer is a block's output; only some releases of transformers norm the last one.
            model.encoder.layer_norm = torch.nn.Identity()
        self._model, self._layers, self._device = model.eval().to(device), layers, device

    def __call__(self, waveforms: Sequence[np.ndarray]) -> Tensor:
        """Pool each clip's layers into ``(layers, 2, clips, dim)``."""
        return torch.cat([self._pool(waveform) for waveform in waveforms], 2)

    def _pool(self, waveform: np.ndarray) -> Tensor:
        batch = upload(waveform, self._device)[None]
        states = self._model(batch, output_hidden_states=True).hidden_states
        packing = Packing(np.array([states[0].shape[1]]), self._device)
        return torch.stack([packing.pool(states[layer][0]) for layer in self._layers])


@contextmanager
def _silence() -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
