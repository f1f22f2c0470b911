"""One patch at a time (Hectors et al. 2021): any of the windows in training, and the central one at test time."""

import numpy as np
import torch
from torch import Tensor, nn

from merit_training.experiments.classifier import VIEWS, Classifier, ImageEncoder
from merit_training.experiments.rivals import Rival
from merit_training.networks.merit import local_views
from merit_training.staging.settings import Settings


class SingleView(Classifier):
    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.encoder = ImageEncoder(settings, 1)
        self.head = nn.Linear(self.encoder.width, len(base_rate))

    def logits(self, rois: Tensor) -> Tensor:
        cases = torch.arange(len(rois), device=rois.device)
        view = torch.randint_like(cases, VIEWS) if self.training else VIEWS // 2
        return self.head(self.encoder(local_views(rois)[cases, view][:, None]))


RIVALS = [Rival("SingleView", SingleView, ("multiview",), 10)]
