"""The PyTorch networks of the workloads that torchvision does not ship."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Digits(nn.Module):
    """A two-convolution MNIST classifier: so small that per-run overhead is what gets timed."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 10, 5),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Conv2d(10, 20, 5),
            nn.Dropout2d(),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(320, 50),
            nn.ReLU(),
            nn.Dropout(),
            nn.Linear(50, 10),
            nn.LogSoftmax(1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


class SuperResolution(nn.Module):
    """Sub-pixel convolution (ESPCN) on the luma channel, three times up."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 64, 5, padding=2),
            nn.ReLU(),
            nn.Conv2d(64, 64, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(64, 32, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(32, 9, 3, padding=1),
            nn.PixelShuffle(3),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


WINDOW = 8


def to_windows(x: Tensor) -> Tensor:
    n, h, w, c = x.shape
    tiles = x.view(n, h // WINDOW, WINDOW, w // WINDOW, WINDOW, c)
    return tiles.transpose(2, 3).reshape(-1, WINDOW * WINDOW, c)


def from_windows(x: Tensor, h: int, w: int) -> Tensor:
    c = x.shape[-1]
    tiles = x.view(-1, h // WINDOW, w // WINDOW, WINDOW, WINDOW, c)
    return tiles.transpose(2, 3).reshape(-1, h, w, c)


def shift_mask(h: int, w: int, shift: int) -> Tensor:
    """Nine slice assignments. With dynamic h and w, each one exports as about a hundred nodes."""
    regions = torch.zeros(1, h, w, 1)
    bands = [slice(0, -WINDOW), slice(-WINDOW, -shift), slice(-shift, None)]
    for i in range(9):
        regions[:, bands[i // 3], bands[i % 3], :] = i
    ids = to_windows(regions).view(-1, WINDOW * WINDOW)
    apart = ids.unsqueeze(1) - ids.unsqueeze(2)
    return apart.masked_fill(apart != 0, -100.0).masked_fill(apart == 0, 0.0)


class WindowBlock(nn.Module):
    def __init__(self, width: int, heads: int, shift: int) -> None:
        super().__init__()
        self.heads, self.shift, self.head_width = heads, shift, width // heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.offset_bias = nn.Parameter(0.2 * torch.randn((2 * WINDOW - 1) ** 2, heads))
        cells = torch.cartesian_prod(torch.arange(WINDOW), torch.arange(WINDOW))
        offsets = cells[:, None] - cells[None] + WINDOW - 1
        self.register_buffer("offset_index", offsets[..., 0] * (2 * WINDOW - 1) + offsets[..., 1])

    def attend(self, x: Tensor, mask: Tensor) -> Tensor:
        b, t, c = x.shape
        qkv = self.qkv(x).reshape(b, t, 3, self.heads, c // self.heads).permute(2, 0, 3, 1, 4)
        scores = (qkv[0] * self.head_width**-0.5) @ qkv[1].transpose(-2, -1)
        scores = scores + self.offset_bias[self.offset_index].permute(2, 0, 1)
        scores = scores.view(b // mask.shape[0], mask.shape[0], self.heads, t, t) + mask[None, :, None]
        weights = scores.view(-1, self.heads, t, t).softmax(-1)
        return self.out((weights @ qkv[2]).transpose(1, 2).reshape(b, t, c))

    def forward(self, x: Tensor, h: int, w: int) -> Tensor:
        n, _, c = x.shape
        y = self.norm1(x).view(n, h, w, c)
        if self.shift:
            y = y.roll((-self.shift, -self.shift), (1, 2))
        y = from_windows(self.attend(to_windows(y), shift_mask(h, w, self.shift)), h, w)
        if self.shift:
            y = y.roll((self.shift, self.shift), (1, 2))
        x = x + y.reshape(n, h * w, c)
        return x + self.mlp(self.norm2(x))


class SwinRestorer(nn.Module):
    """The layout of SwinIR-M x4 (Liang et al., 2021): `groups` of six shifted-window blocks."""

    def __init__(self, groups: int = 6, width: int = 180, heads: int = 6) -> None:
        super().__init__()
        self.width = width
        self.stem, self.merge = nn.Conv2d(3, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1)
        self.norm_in, self.norm_out = nn.LayerNorm(width), nn.LayerNorm(width)
        self.groups = nn.ModuleList(
            nn.ModuleList(WindowBlock(width, heads, i % 2 * WINDOW // 2) for i in range(6)) for _ in range(groups)
        )
        self.group_convs = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(groups))
        self.upscale = nn.Sequential(
            nn.Conv2d(width, 64, 3, padding=1),
            nn.LeakyReLU(),
            nn.Upsample(scale_factor=2),
            nn.Conv2d(64, 64, 3, padding=1),
            nn.LeakyReLU(0.2),
            nn.Upsample(scale_factor=2),
            nn.Conv2d(64, 64, 3, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(64, 64, 3, padding=1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(64, 3, 3, padding=1),
        )

    def forward(self, image: Tensor) -> Tensor:
        rows, cols = image.shape[2:]
        pad = (0, (WINDOW - cols % WINDOW) % WINDOW, 0, (WINDOW - rows % WINDOW) % WINDOW)
        shallow = self.stem(F.pad(image, pad, "reflect") - 0.5)
        n, _, h, w = shallow.shape
        x = self.norm_in(shallow.flatten(2).transpose(1, 2))
        for blocks, conv in zip(self.groups, self.group_convs, strict=True):
            y = x
            for block in blocks:
                y = block(y, h, w)
            x = x + conv(y.transpose(1, 2).reshape(n, self.width, h, w)).flatten(2).transpose(1, 2)
        deep = self.merge(self.norm_out(x).transpose(1, 2).reshape(n, self.width, h, w))
        return (self.upscale(deep + shallow) + 0.5)[:, :, : 4 * rows, : 4 * cols]


class TextEncoder(nn.Module):
    """A BERT-style encoder with MiniLM-L6's sizes and a padding mask."""

    def __init__(self, width: int = 384, heads: int = 12, depth: int = 6) -> None:
        super().__init__()
        self.heads = heads
        self.words, self.places = nn.Embedding(30522, width), nn.Embedding(512, width)
        self.norm = nn.LayerNorm(width)
        self.blocks = nn.ModuleList(
            nn.ModuleDict(
                {
                    **{name: nn.Linear(width, width) for name in ("q", "k", "v", "out")},
                    "mlp": nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)),
                    "norm1": nn.LayerNorm(width),
                    "norm2": nn.LayerNorm(width),
                }
            )
            for _ in range(depth)
        )

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        n, t = ids.shape
        x = self.norm(self.words(ids) + self.places(torch.arange(t)))
        hidden = (1.0 - mask[:, None, None, :].float()) * torch.finfo(torch.float32).min
        head_width = self.words.embedding_dim // self.heads
        for b in self.blocks:
            q, k, v = (b[name](x).view(n, t, self.heads, head_width).transpose(1, 2) for name in "qkv")
            weights = (q @ k.transpose(-1, -2) / head_width**0.5 + hidden).softmax(-1)
            x = b["norm1"](x + b["out"]((weights @ v).transpose(1, 2).reshape(n, t, self.words.embedding_dim)))
            x = b["norm2"](x + b["mlp"](x))
        return x
