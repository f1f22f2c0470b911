"""The data-efficient vision transformer of the global view (section 3.4.1)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class ShiftedPatches(nn.Module):
    """Shifted patch tokenisation: each patch, with those half a patch away along the four diagonals."""

    def __init__(self, patch_px: int, width: int) -> None:
        super().__init__()
        self.patch_px = patch_px
        self.project = nn.Sequential(nn.LayerNorm(5 * patch_px**2), nn.Linear(5 * patch_px**2, width))

    def forward(self, images: Tensor) -> Tensor:
        size, patch = int(images.shape[-1]), self.patch_px
        padded = functional.pad(images, [patch // 2] * 4)
        shifted = [padded[..., top : top + size, left : left + size] for top in (0, patch) for left in (0, patch)]
        stack = torch.stack([images, *shifted], -1).reshape(-1, size // patch, patch, size // patch, patch * 5)
        return self.project(stack.transpose(2, 3).reshape(-1, (size // patch) ** 2, 5 * patch**2))


class LocalityAttention(nn.Module):
    """Eq. 11: self-attention with a learnt temperature, in which no token attends to itself."""

    itself: Tensor

    def __init__(self, tokens: int, width: int, heads: int) -> None:
        super().__init__()
        self.split = (-1, tokens, 3, heads, width // heads)
        self.to_qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(width // heads) / 2))
        self.register_buffer("itself", torch.zeros(tokens, tokens).fill_diagonal_(-torch.inf), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.to_qkv(tokens).reshape(self.split).permute(2, 0, 3, 1, 4).unbind()
        query = query / self.log_temperature.exp()
        mixed = functional.scaled_dot_product_attention(query, key, value, self.itself.to(query.dtype), scale=1.0)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, tokens: int, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width), LocalityAttention(tokens, width, heads), nn.Dropout(dropout))
        self.mix = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(2 * width, width),
            nn.Dropout(dropout),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attend(tokens)
        return tokens + self.mix(tokens)


class Transformer(nn.Module):
    """From images [N, size, size] to features [N, width]."""

    def __init__(self, size_px: int, width: int, depth: int, heads: int, dropout: float, patch_px: int = 16) -> None:
        super().__init__()
        tokens = (size_px // patch_px) ** 2 + 1
        self.width = width
        self.patches = ShiftedPatches(patch_px, width)
        # The first position has no patch, and so is the class token.
        self.positions = nn.Parameter(0.2 * torch.randn(tokens, width))
        self.blocks = nn.Sequential(nn.Dropout(dropout), *(Block(tokens, width, heads, dropout) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)

    def forward(self, images: Tensor) -> Tensor:
        tokens = functional.pad(self.patches(images), [0, 0, 1, 0]) + self.positions
        return self.norm(self.blocks(tokens)[:, 0])
