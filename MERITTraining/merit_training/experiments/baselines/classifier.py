"""What the baselines that are not evidential have in common."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from merit_staging.views.layout import WINDOW_PX, local_views
from merit_training.networks.backbone import enlarged, make_encoder
from merit_training.networks.merit import LocalEncoder, crop_local
from merit_training.staging.learner import Batch, Learner, Prediction
from merit_training.staging.settings import Settings


class Classifier(Learner):
    """Trained by cross-entropy. As in section 4.3.2, its uncertainty is the entropy of the mean of its draws."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.view_count = len(local_views(settings.views))

    def crop(self, rois: Tensor) -> Tensor:
        return crop_local(rois, self.settings.views)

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

    def __init__(self, settings: Settings, channels: int, size_px: int = WINDOW_PX) -> None:
        super().__init__()
        self.size_px = settings.enlarge_px
        self.backbone = make_encoder(settings, self.size_px or size_px, channels)
        self.width = self.backbone.width
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone(enlarged(images, self.size_px)).mean((-2, -1))


class Stacked(Classifier):
    """The local views as the channels of one image, which is how section 4.3 gives them to its baselines."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.encoder = ImageEncoder(settings, self.view_count)
        self.head = nn.Linear(self.encoder.width, len(base_rate))

    def features(self, rois: Tensor) -> Tensor:
        return self.encoder(self.crop(rois))

    def logits(self, rois: Tensor) -> Tensor:
        return self.head(self.features(rois))


class ViewByView(Classifier):
    """MERIT's own local encoder, giving features [N, local view, width]."""

    def __init__(self, settings: Settings, base_rate: np.ndarray) -> None:
        super().__init__(settings, base_rate)
        self.encoder = LocalEncoder(settings)

    def features(self, rois: Tensor) -> Tensor:
        return self.encoder(self.crop(rois)).mean((-2, -1))
