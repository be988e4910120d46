"""Modest networks in the shapes of well-known families, written with the operations that their authors use."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def uneven(norm: nn.Module) -> nn.Module:
    """A norm whose scale and shift are not the identity."""
    nn.init.uniform_(norm.weight, 0.7, 1.3)
    nn.init.normal_(norm.bias, 0, 0.1)
    return norm


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Segmenter(nn.Module):
    """One of torchvision's, with its main output alone."""

    def __init__(self, build: Callable[..., nn.Module]) -> None:
        super().__init__()
        self.net = build(weights_backbone=None)

    def forward(self, image: Tensor) -> Tensor:
        return self.net(image)["out"]


class UNet(nn.Module):
    """With group norms, SiLU and transposed convolutions."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        self.downs = nn.ModuleList(self.stage(a, b) for a, b in zip((3, *widths), widths, strict=False))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.merges = nn.ModuleList(self.stage(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    @staticmethod
    def stage(before: int, after: int) -> nn.Module:
        layers = [(nn.Conv2d(c, after, 3, 1, 1), uneven(nn.GroupNorm(8, after)), nn.SiLU()) for c in (before, after)]
        return nn.Sequential(*layers[0], *layers[1])

    def forward(self, image: Tensor) -> Tensor:
        skips = [self.downs[0](image)]
        for down in self.downs[1:]:
            skips.append(down(F.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.ups, self.merges, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


def silu_conv(before: int, after: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(after), nn.SiLU()
    )


class SplitStage(nn.Module):
    """Half of the channels go through residual blocks, and every block's result is kept."""

    def __init__(self, before: int, after: int, depth: int = 1) -> None:
        super().__init__()
        half = after // 2
        self.enter, self.leave = silu_conv(before, after), silu_conv((2 + depth) * half, after)
        self.blocks = nn.ModuleList(Residual(silu_conv(half, half, 3), silu_conv(half, half, 3)) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Detector(nn.Module):
    """The sizes of YOLOv8n: a pyramid of three scales, and box edges as expectations over 16 bins."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(silu_conv(3, 16, 3, 2), silu_conv(16, 32, 3, 2), SplitStage(32, 32))
        self.stages = nn.ModuleList(
            nn.Sequential(silu_conv(c // 2, c, 3, 2), SplitStage(c, c, depth))
            for c, depth in ((64, 2), (128, 2), (256, 1))
        )
        self.narrow, self.widen = silu_conv(256, 128), silu_conv(512, 256)
        self.necks = nn.ModuleList(SplitStage(a, b) for a, b in ((384, 128), (192, 64), (192, 128), (384, 256)))
        self.shrinks = nn.ModuleList(silu_conv(c, c, 3, 2) for c in (64, 128))
        self.heads = nn.ModuleList(
            nn.ModuleList(nn.Sequential(silu_conv(c, n, 3), silu_conv(n, n, 3), nn.Conv2d(n, n, 1)) for n in (64, 80))
            for c in (64, 128, 256)
        )
        self.expectation = nn.Conv2d(16, 1, 1, bias=False)

    def pyramid(self, image: Tensor) -> tuple[Tensor, ...]:
        fine = self.stages[0](self.stem(image))
        middle = self.stages[1](fine)
        pooled = [self.narrow(self.stages[2](middle))]
        for _ in range(3):
            pooled.append(F.max_pool2d(pooled[-1], 5, 1, 2))
        coarse = self.widen(torch.cat(pooled, 1))
        middle = self.necks[0](torch.cat([F.interpolate(coarse, scale_factor=2), middle], 1))
        fine = self.necks[1](torch.cat([F.interpolate(middle, scale_factor=2), fine], 1))
        middle = self.necks[2](torch.cat([self.shrinks[0](fine), middle], 1))
        return fine, middle, self.necks[3](torch.cat([self.shrinks[1](middle), coarse], 1))

    def forward(self, image: Tensor) -> Tensor:
        levels = zip(self.heads, self.pyramid(image), strict=True)
        cells = torch.cat([torch.cat([head(x) for head in heads], 1).flatten(2) for heads, x in levels], 2)
        bins, classes = cells.split((64, 80), 1)
        edges = self.expectation(bins.unflatten(1, (4, 16)).transpose(1, 2).softmax(1)).flatten(1, 2)
        near, far = edges.chunk(2, 1)
        return torch.cat([(far - near) / 2, far + near, classes.sigmoid()], 1)


def style_transfer() -> nn.Module:
    """The layout of Johnson et al., 2016: reflection padding and instance norms."""

    def conv(before: int, after: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
        layers = [nn.ReflectionPad2d(kernel // 2), nn.Conv2d(before, after, kernel, stride)]
        return [*layers, uneven(nn.InstanceNorm2d(after, affine=True)), nn.ReLU()]

    return nn.Sequential(
        *conv(3, 32, 9),
        *conv(32, 64, 3, 2),
        *conv(64, 128, 3, 2),
        *(Residual(*conv(128, 128), *conv(128, 128)[:-1]) for _ in range(5)),
        nn.Upsample(scale_factor=2),
        *conv(128, 64),
        nn.Upsample(scale_factor=2),
        *conv(64, 32),
        *conv(32, 3, 9)[:2],
    )


def split_heads(x: Tensor, size: int = 64) -> Tensor:
    return x.view(x.shape[0], x.shape[1], -1, size).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


class Block(nn.Module):
    """A pre-norm transformer block. Subclasses spell attention in other ways."""

    def __init__(self, width: int, gelu: str = "none") -> None:
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = Residual(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(gelu), nn.Linear(4 * width, width)
        )

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v)

    def forward(self, x: Tensor) -> Tensor:
        heads = map(split_heads, self.qkv(self.norm(x)).chunk(3, -1))
        return self.mlp(x + self.out(join_heads(self.attend(*heads))))


class EinsumBlock(Block):
    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return torch.einsum("bhij,bhjd->bhid", (torch.einsum("bhid,bhjd->bhij", q, k) / 8).softmax(-1), v)


class CausalBlock(Block):
    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        places = torch.arange(q.shape[2])
        scores = torch.where(places[:, None] >= places, q @ k.transpose(-1, -2) / 8, torch.finfo(torch.float32).min)
        return scores.softmax(-1) @ v


class SpeechEncoder(nn.Module):
    """The sizes of Whisper tiny's encoder, for up to 30 seconds of a mel spectrogram."""

    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv1d(80, width, 3, 1, 1), nn.GELU(), nn.Conv1d(width, width, 3, 2, 1), nn.GELU()
        )
        self.places = nn.Parameter(0.1 * torch.randn(1500, width))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(4)), nn.LayerNorm(width))

    def forward(self, spectrogram: Tensor) -> Tensor:
        x = self.front(spectrogram).transpose(1, 2)
        return self.blocks(x + self.places[: x.shape[1]])


class WaveEncoder(nn.Module):
    """wav2vec 2.0's front end on raw samples, its grouped convolution for positions, and two blocks."""

    def __init__(self, channels: int = 512, width: int = 384) -> None:
        super().__init__()
        layers = [nn.Conv1d(1, channels, 10, 5, bias=False), uneven(nn.GroupNorm(channels, channels)), nn.GELU()]
        for kernel in (3, 3, 3, 3, 2, 2):
            layers += [nn.Conv1d(channels, channels, kernel, 2, bias=False), nn.GELU()]
            nn.init.kaiming_normal_(layers[-2].weight)
        self.front = nn.Sequential(*layers)
        self.project = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, width))
        self.places = nn.Conv1d(width, width, 128, padding=64, groups=8)
        self.blocks = nn.Sequential(EinsumBlock(width), EinsumBlock(width))

    def forward(self, samples: Tensor) -> Tensor:
        x = self.project(self.front(samples).transpose(1, 2))
        return F.normalize(self.blocks(x + F.gelu(self.places(x.transpose(1, 2))[..., :-1]).transpose(1, 2)), dim=-1)


class Vocoder(nn.Module):
    """The sizes of HiFi-GAN V2: transposed convolutions, each followed by three stacks of dilated ones."""

    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.first = nn.Conv1d(80, width, 7, padding=3)
        self.ups, self.stacks = nn.ModuleList(), nn.ModuleList()
        for factor in (8, 8, 2, 2):
            self.ups.append(nn.ConvTranspose1d(width, width // 2, 2 * factor, factor, factor // 2))
            width //= 2
            self.stacks.append(nn.ModuleList(self.stack(width, kernel) for kernel in (3, 7, 11)))
        self.last = nn.Conv1d(width, 1, 7, padding=3)

    @staticmethod
    def stack(width: int, kernel: int) -> nn.Module:
        def conv(dilation: int) -> list[nn.Module]:
            return [nn.LeakyReLU(0.1), nn.Conv1d(width, width, kernel, 1, kernel // 2 * dilation, dilation)]

        return nn.Sequential(*(Residual(*conv(dilation), *conv(1)) for dilation in (1, 3, 5)))

    def forward(self, spectrogram: Tensor) -> Tensor:
        x = self.first(spectrogram)
        for up, (a, b, c) in zip(self.ups, self.stacks, strict=True):
            x = up(F.leaky_relu(x, 0.1))
            x = (a(x) + b(x) + c(x)) / 3
        return self.last(F.leaky_relu(x)).tanh()


class Tagger(nn.Module):
    """Scores for each step of a sequence, from recurrent layers."""

    def __init__(self, layers: nn.RNNBase) -> None:
        super().__init__()
        self.layers = layers
        self.head = nn.Linear(layers.hidden_size * (1 + layers.bidirectional), 29)

    def forward(self, steps: Tensor) -> Tensor:
        return self.head(self.layers(steps)[0])


class Gpt(nn.Module):
    """GPT-2's blocks, with a mask applied by selection and the tanh form of GELU."""

    def __init__(self, width: int = 384, words: int = 8000) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(1024, width)
        blocks = (CausalBlock(width, "tanh") for _ in range(4))
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, words, bias=False))

    def forward(self, ids: Tensor) -> Tensor:
        return self.blocks(self.words(ids) + self.places(torch.arange(ids.shape[1])))


def rms_norm(x: Tensor, scale: Tensor) -> Tensor:
    return scale * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    return x * angles.cos() + torch.cat([-x[..., 32:], x[..., :32]], -1) * angles.sin()


def share_heads(x: Tensor, readers: int = 3) -> Tensor:
    return x[:, :, None].expand(-1, -1, readers, -1, -1).flatten(1, 2)


class LlamaBlock(nn.Module):
    def __init__(self, width: int, shared: int, inner: int) -> None:
        super().__init__()
        self.scales = nn.Parameter(torch.empty(2, width).uniform_(0.7, 1.3))
        sizes = (width, shared, shared, width, inner, inner)
        self.q, self.k, self.v, self.out, self.gate, self.up = (nn.Linear(width, n, bias=False) for n in sizes)
        self.down = nn.Linear(inner, width, bias=False)

    def forward(self, x: Tensor, angles: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        y = rms_norm(x, self.scales[0])
        q = rotate(split_heads(self.q(y)), angles)
        keys = torch.cat([keys, rotate(split_heads(self.k(y)), angles)], 2)
        values = torch.cat([values, split_heads(self.v(y))], 2)
        places = torch.arange(keys.shape[2])
        seen = places[-x.shape[1] :, None] >= places
        x = x + self.out(join_heads(F.scaled_dot_product_attention(q, share_heads(keys), share_heads(values), seen)))
        y = rms_norm(x, self.scales[1])
        return x + self.down(F.silu(self.gate(y)) * self.up(y)), keys, values


class Llama(nn.Module):
    """Four layers of SmolLM-135M's sizes. It takes and returns the keys and values of each."""

    DEPTH = 4

    def __init__(self, width: int = 576, words: int = 8000) -> None:
        super().__init__()
        self.words, self.head = nn.Embedding(words, width), nn.Linear(width, words, bias=False)
        self.blocks = nn.ModuleList(LlamaBlock(width, width // 3, 1536) for _ in range(self.DEPTH))
        self.scale = nn.Parameter(torch.empty(width).uniform_(0.7, 1.3))
        self.register_buffer("frequencies", (1e4 ** (-torch.arange(32) / 32)).repeat(2))

    def forward(self, ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        x, present = self.words(ids), []
        angles = (past[0].shape[2] + torch.arange(ids.shape[1]))[:, None] * self.frequencies
        for i, block in enumerate(self.blocks):
            x, *cache = block(x, angles, *past[2 * i : 2 * i + 2])
            present += cache
        return self.head(rms_norm(x[:, -1], self.scale)), *present
