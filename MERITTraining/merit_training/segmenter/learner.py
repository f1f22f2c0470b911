"""A segmenter's loss, in the form that the shared loop takes, and its export."""

import torch
from torch import nn

from merit_training.engine.export import to_onnx
from merit_training.networks.unet import UNet

_LIKELIHOOD_WEIGHT = 2  # against the Dice term


def segmentation_loss(logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Cross-entropy plus soft Dice over the batch. `target` holds each class's share of a voxel, background first.

    A voxel whose shares are all zero is unlabelled, and counts for nothing. A structure whose shares are -1 is
    unlabelled in that patch, and counts there as background.
    """
    if (unknown := target.flatten(2)[..., 0] < 0).any():
        unknown = unknown.reshape(*unknown.shape, *[1] * (target.ndim - 2))
        background = torch.logaddexp(logits[:, :1], logits.masked_fill(~unknown, -1e4).logsumexp(1, keepdim=True))
        logits, target = torch.cat([background, logits.masked_fill(unknown, -1e4)[:, 1:]], 1), target.clamp(min=0)
    log_probabilities, target = logits.float().flatten(2).log_softmax(1), target.flatten(2)
    cross_entropy = -(log_probabilities * target).sum() / target[:, 0].numel()
    found, wanted = log_probabilities[:, 1:].exp() * target.sum(1, keepdim=True), target[:, 1:]
    smooth = 1e-3 * target[:, 0].numel()  # a structure that the batch lacks must not dominate the gradient
    dice = (2 * (found * wanted).sum((0, 2)) + smooth) / (
        found.square().sum((0, 2)) + wanted.square().sum((0, 2)) + smooth
    )
    return _LIKELIHOOD_WEIGHT * cross_entropy + 1 - dice.mean()


class SegmenterLearner(nn.Module):
    """From `freeze` (a share of the run) on, normalisation uses its running statistics, as it will when segmenting.

    Batches of a few patches are too unlike each other for their own statistics to stand in for those.
    `voxels` is the size of the training set, over which the ELBO spreads its KL term.
    """

    def __init__(self, network: UNet, freeze: float, voxels: int = 1) -> None:
        super().__init__()
        self.layout = torch.channels_last_3d if network.dimensions == 3 else torch.channels_last
        self.network = network.to(memory_format=self.layout)
        self.freeze, self.voxels = freeze, voxels

    def forward(self, batch: tuple[torch.Tensor, torch.Tensor], done: float) -> torch.Tensor:
        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
                module.train(done < self.freeze)
                # A plain mean at first, so that even the shortest run forgets the initial statistics.
                module.momentum = max(0.03, 1 / (int(module.get_buffer("num_batches_tracked")) + 1))
        image, target = (tensor.to(self.network.head.weight.device) for tensor in batch)
        logits = self.network(image.contiguous(memory_format=self.layout)).contiguous()
        return segmentation_loss(logits, target) + _LIKELIHOOD_WEIGHT * self.network.divergence() / self.voxels


def export(network: UNet) -> bytes:
    """The graph that `SegmenterCard` describes."""
    inputs = {"image": torch.zeros(1, 1, *[network.multiple] * network.dimensions)}
    if network.noise_size:
        inputs["noise"] = torch.zeros(network.noise_size)
    axes = {0: "count"} | {2 + axis: f"side{axis}" for axis in range(network.dimensions)}
    return to_onnx(network, inputs, ["logits"], {"image": axes, "logits": axes}, half_storage=True)
