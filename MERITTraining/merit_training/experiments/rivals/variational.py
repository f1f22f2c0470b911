"""Variational inference (Subedar et al. 2019): a mean-field Gaussian head on a plain trunk, fitted by the ELBO."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from merit_training.experiments.classifier import Stacked
from merit_training.experiments.rivals import Rival
from merit_training.staging.learner import Batch
from merit_training.staging.settings import Settings

DRAWS = 10


class Variational(Stacked):
    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.rho = nn.Parameter(torch.full_like(self.head.weight, -3.0))

    def forward(self, batch: Batch, done: float) -> Tensor:
        spread = functional.softplus(self.rho)
        from_unit_normal = ((spread**2 + self.head.weight**2 - 1) / 2 - spread.log()).sum()
        return functional.cross_entropy(self.sample(batch[0])[0], batch[1]) + from_unit_normal / self.training_cases

    def sample(self, rois: Tensor) -> Tensor:
        """Local reparameterisation: each logit is drawn from its own Gaussian."""
        features = self.features(rois)
        spread = (functional.linear(features.square(), functional.softplus(self.rho).square()) + 1e-8).sqrt()
        return self.head(features) + spread * torch.randn(DRAWS, *spread.shape, device=spread.device)


RIVALS = [Rival("Variational inference", Variational, ("uncertainty", "ood"), 14)]
