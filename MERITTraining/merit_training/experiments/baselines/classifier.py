"""What the baselines that are not evidential have in common."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from merit_staging.views.layout import LOCAL_BOXES
from merit_training.networks.backbone import Backbone
from merit_training.networks.merit import LocalEncoder, enlarged, local_views
from merit_training.staging.learner import Batch, Learner, Prediction
from merit_training.staging.settings import Settings

VIEWS = len(LOCAL_BOXES)


class Classifier(Learner):
    """Trained by cross-entropy. As in section 4.3.2, its uncertainty is the entropy of the mean of its draws."""

    def logits(self, rois: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, batch: Batch, done: float) -> Tensor:
        return functional.cross_entropy(self.logits(batch[0]), batch[1])

    def sample(self, rois: Tensor) -> Tensor:
        """Logits [draw, N, K]."""
        return self.logits(rois)[None]

    def predict(self, rois: Tensor) -> Prediction:
        probabilities = self.sample(rois).double().softmax(-1).mean(0)
        return probabilities, torch.special.entr(probabilities).sum(-1)


class ImageEncoder(nn.Module):
    """One backbone, from images [N, channels, rows, columns] to features [N, width]."""

    def __init__(self, settings: Settings, channels: int) -> None:
        super().__init__()
        self.size_px = settings.enlarge_px
        self.backbone = Backbone(settings.trunk, settings.trunk_blocks, settings.weights, channels)
        self.width = self.backbone.width
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone(enlarged(images, self.size_px)).mean((-2, -1))


class Stacked(Classifier):
    """The nine local views as the channels of one image, which is how section 4.3 gives them to its baselines."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.encoder = ImageEncoder(settings, VIEWS)
        self.head = nn.Linear(self.encoder.width, len(base_rate))

    def features(self, rois: Tensor) -> Tensor:
        return self.encoder(local_views(rois))

    def logits(self, rois: Tensor) -> Tensor:
        return self.head(self.features(rois))


class ViewByView(Classifier):
    """MERIT's own local encoder, giving features [N, 9, width]."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.encoder = LocalEncoder(settings)

    def features(self, rois: Tensor) -> Tensor:
        return self.encoder(local_views(rois)).mean((-2, -1))
