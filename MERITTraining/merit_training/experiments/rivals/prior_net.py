"""Prior networks (Malinin and Gales 2018): a sharp Dirichlet for proper images, and a flat one for corrupted ones."""

import torch
from torch import Tensor
from torch.nn import functional

from merit_training.experiments.classifier import Stacked
from merit_training.experiments.rivals import Rival
from merit_training.staging.corrupt import corrupt
from merit_training.staging.learner import Batch
from merit_training.staging.losses import dirichlet_divergence

PRECISION = 100


class PriorNet(Stacked):
    """Its alphas are exp(logits), so their mean is the softmax that every classifier predicts with."""

    def forward(self, batch: Batch, done: float) -> Tensor:
        rois, labels = batch
        outside = corrupt(rois)[0][: len(rois) // 2]
        logits = self.logits(torch.cat([rois, outside])).double().clamp(-20, 20)
        target = torch.ones_like(logits)
        target[: len(rois)] += (PRECISION - logits.shape[-1]) * functional.one_hot(labels, logits.shape[-1])
        return dirichlet_divergence(target, logits.exp()).mean()


RIVALS = [Rival("PriorNet", PriorNet, ("uncertainty", "ood"), 15)]
