"""One U-Net for slices and volumes, with the two in-network ways of sampling masks (Jeon et al., 2022)."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import NormalDist

import torch
from torch import nn
from torch.nn import functional

WIDTHS = (16, 32, 64, 96)


class _Conv3d(nn.Conv3d):
    """Pads a feature map of depth 2 beforehand, which gives the same result.

    Left to pad it itself, the CPU's bf16 kernel gives a wrong weight gradient (torch 2.14, AVX-512 BF16).
    """

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if not (torch.is_grad_enabled() and features.is_cpu and features.shape[2] == 2):
            return super().forward(features)
        depth, *sides = map(int, self.padding)
        padded = functional.pad(features, [0, 0, 0, 0, depth, depth])
        return functional.conv3d(padded, self.weight, self.bias, self.stride, [0, *sides])


_LAYERS = {2: (nn.Conv2d, nn.ConvTranspose2d, nn.BatchNorm2d), 3: (_Conv3d, nn.ConvTranspose3d, nn.BatchNorm3d)}


def _block(dimensions: int, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution, _, norm = _LAYERS[dimensions]
    return nn.Sequential(
        convolution(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False),
        norm(outputs),
        nn.ReLU(inplace=True),
    )


class _Residual(nn.Module):
    def __init__(self, dimensions: int, width: int, depth: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(_block(dimensions, width, width) for _ in range(depth)))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.blocks(features)


class UNet(nn.Module):
    """Logits for the background and each structure; every side of the image must be a multiple of `multiple`.

    The first layer halves the grid and the last one predicts each of a cell's voxels, which in 3D
    saves seven eighths of the work. Batch normalisation, unlike instance normalisation, leaves a voxel's answer
    independent of the field of view.
    """

    noise_size = 0

    def __init__(self, dimensions: int, classes: int, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        transposed = _LAYERS[dimensions][1]
        self.dimensions, self.classes, self.widths = dimensions, classes, tuple(widths)
        self.multiple = 2 ** len(widths)
        self.stem = nn.Sequential(_block(dimensions, 1, widths[0], 4, 2), _Residual(dimensions, widths[0], 1))
        self.down = nn.ModuleList(
            nn.Sequential(_block(dimensions, fine, coarse, 2, 2), _Residual(dimensions, coarse, 2))
            for fine, coarse in pairwise(widths)
        )
        self.up = nn.ModuleList(transposed(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.merge = nn.ModuleList(_Residual(dimensions, width, 1) for width in widths[:-1])
        self.head = transposed(widths[0], classes, 2, 2)
        with torch.no_grad():
            self.head.get_parameter("bias")[0] = 3.0  # most voxels are background

    def features(self, image: torch.Tensor, gates: Sequence[torch.Tensor] = ()) -> torch.Tensor:
        """`gates` multiply the channels of each level's encoder, finest first."""
        levels: list[torch.Tensor] = []
        for level, encode in enumerate([self.stem, *self.down]):
            image = encode(image) * gates[level] if gates else encode(image)
            levels.append(image)
        features = levels.pop()
        for level in reversed(range(len(levels))):
            features = self.merge[level](levels[level] + self.up[level](features))
        return features

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(image))

    def divergence(self) -> torch.Tensor | float:
        """The ELBO's KL term, which only a network with a posterior has."""
        return 0.0


class DropoutUNet(UNet):
    """MC dropout (Gal and Ghahramani, 2016) of the encoder's channels.

    `noise` is one standard normal number for each channel, so that an exported graph holds no randomness of its own.
    """

    rate = 0.2

    def __init__(self, dimensions: int, classes: int, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__(dimensions, classes, widths)
        self.noise_size = sum(widths)

    def forward(self, image: torch.Tensor, noise: torch.Tensor | None = None) -> torch.Tensor:
        if noise is None:
            noise = torch.randn(len(image), self.noise_size, device=image.device)
        gates = (noise > NormalDist().inv_cdf(self.rate)).to(image.dtype) / (1 - self.rate)
        return self.head(
            self.features(image, gates.reshape(-1, self.noise_size, *[1] * self.dimensions).split(self.widths, 1))
        )


class NeuralLinearUNet(UNet):
    """A mean-field Gaussian posterior over the last layer, sigma = softplus(rho), under a standard normal prior.

    The posterior is over the part of a weight that all voxels of a cell share; were each voxel's weight drawn on its
    own, outlines would be chequered. With `noise`, the layer is drawn once for the whole mask. Without, as in
    training, each logit is drawn from its own marginal: local reparameterisation (Kingma et al., 2015).
    """

    def __init__(self, dimensions: int, classes: int, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__(dimensions, classes, widths)
        self.noise_size = widths[0] * classes
        self.rho = nn.Parameter(torch.full((widths[0], classes), -3.0))

    def forward(self, image: torch.Tensor, noise: torch.Tensor | None = None) -> torch.Tensor:
        features, sigma = self.features(image), functional.softplus(self.rho)
        if noise is not None:
            return self.head(features) + self._per_cell(features, sigma * noise.reshape(sigma.shape))
        variance = self._per_cell(features.square(), sigma.square())
        return self.head(features) + (variance.float() + 1e-8).sqrt() * torch.randn_like(variance, dtype=torch.float32)

    def divergence(self) -> torch.Tensor:
        mean, sigma = self.head.weight.flatten(2).mean(2), functional.softplus(self.rho)
        return ((sigma.square() + mean.square() - 1) / 2 - sigma.log()).sum()

    def _per_cell(self, features: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return functional.interpolate((features.transpose(1, -1) @ weights).transpose(1, -1), scale_factor=2.0)


NETWORKS: dict[str, type[UNet]] = {"ensemble": UNet, "dropout": DropoutUNet, "neural-linear": NeuralLinearUNet}
