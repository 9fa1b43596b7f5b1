"""Hyperparameters."""

from thawgraph.v1._layers.contrib.hparams import HParams

__all__ = ["HParams"]
