"""The vision transformer (Dosovitskiy et al., 2021), and its convolutional stem (Xiao et al., 2021)."""

from __future__ import annotations

import functools
import math
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import rushlight as torch
from rushlight import nn
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.vision.models._api import published
from rushlight.vision.models._classifier import he_normal, initialise, rename_children
from rushlight.vision.ops.misc import MLP, Conv2dNormActivation, Layer

__all__ = [
    "ViT_B_16_Weights",
    "ViT_B_32_Weights",
    "ViT_H_14_Weights",
    "ViT_L_16_Weights",
    "ViT_L_32_Weights",
    "VisionTransformer",
    "vit_b_16",
    "vit_b_32",
    "vit_h_14",
    "vit_l_16",
    "vit_l_32",
]

_NORM = functools.partial(nn.LayerNorm, eps=1e-6)


class ConvStemConfig(NamedTuple):
    """One layer of a stem that takes the place of patches."""

    out_channels: int
    kernel_size: int
    stride: int
    norm_layer: Layer = nn.BatchNorm2d
    activation_layer: Layer = nn.ReLU


class MLPBlock(MLP):
    """Two linear layers around a GELU."""

    def __init__(self, in_dim: int, mlp_dim: int, dropout: float) -> None:
        super().__init__(in_dim, [mlp_dim, in_dim], activation_layer=nn.GELU, dropout=dropout)
        for linear in (self[0], self[3]):
            nn.init.xavier_uniform_(linear.weight)
            nn.init.normal_(linear.bias, std=1e-6)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *arguments: Any, **keywords: Any) -> None:
        rename_children(state_dict, prefix, {"linear_1": "0", "linear_2": "3"})
        super()._load_from_state_dict(state_dict, prefix, *arguments, **keywords)


class EncoderBlock(nn.Module):
    """Self-attention and then an MLP, each of a normalised input, and added to it."""

    def __init__(
        self,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float,
        attention_dropout: float,
        norm_layer: Layer = _NORM,
    ) -> None:
        super().__init__()
        self.num_heads, self.ln_1 = num_heads, norm_layer(hidden_dim)
        self.self_attention = nn.MultiheadAttention(hidden_dim, num_heads, attention_dropout, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.ln_2, self.mlp = norm_layer(hidden_dim), MLPBlock(hidden_dim, mlp_dim, dropout)

    def forward(self, input: Tensor) -> Tensor:
        normed = self.ln_1(input)
        x = input + self.dropout(self.self_attention(normed, normed, normed, need_weights=False)[0])
        output: Tensor = x + self.mlp(self.ln_2(x))
        return output


class Encoder(nn.Module):
    """Adds learned positions to `(N, L, C)` tokens, and runs the blocks."""

    def __init__(
        self,
        seq_length: int,
        num_layers: int,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float,
        attention_dropout: float,
        norm_layer: Layer = _NORM,
    ) -> None:
        super().__init__()
        self.pos_embedding = nn.Parameter(torch.empty(1, seq_length, hidden_dim).normal_(std=0.02))
        self.dropout, self.layers, self.ln = nn.Dropout(dropout), nn.Sequential(), norm_layer(hidden_dim)
        for at in range(num_layers):
            block = EncoderBlock(num_heads, hidden_dim, mlp_dim, dropout, attention_dropout, norm_layer)
            self.layers.add_module(f"encoder_layer_{at}", block)

    def forward(self, input: Tensor) -> Tensor:
        encoded: Tensor = self.ln(self.layers(self.dropout(input + self.pos_embedding)))
        return encoded


def _stem(configs: Sequence[ConvStemConfig], width: int) -> nn.Sequential:
    stem, inputs = nn.Sequential(), 3
    for at, (outputs, kernel, stride, norm, activation) in enumerate(configs):
        stem.add_module(
            f"conv_bn_relu_{at}", Conv2dNormActivation(inputs, outputs, kernel, stride, None, 1, norm, activation)
        )
        inputs = outputs
    stem.add_module("conv_last", nn.Conv2d(inputs, width, 1))
    return stem


def _lecun_normal(weight: Tensor) -> Tensor:
    return nn.init.trunc_normal_(weight, std=weight[0].numel() ** -0.5)


def _require_whole_patches(image_size: int, patch_size: int) -> None:
    if image_size % patch_size:
        raise AssertionError(f"Input shape indivisible by patch size! {image_size} is no multiple of {patch_size}")


class VisionTransformer(nn.Module):
    """Classifies square images of one size, from an extra token that attends to their patches."""

    def __init__(
        self,
        image_size: int,
        patch_size: int,
        num_layers: int,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        num_classes: int = 1000,
        representation_size: int | None = None,
        norm_layer: Layer = _NORM,
        conv_stem_configs: Sequence[ConvStemConfig] | None = None,
    ) -> None:
        super().__init__()
        _require_whole_patches(image_size, patch_size)
        self.image_size, self.patch_size, self.hidden_dim, self.mlp_dim = image_size, patch_size, hidden_dim, mlp_dim
        self.dropout, self.attention_dropout, self.norm_layer = dropout, attention_dropout, norm_layer
        self.num_classes, self.representation_size = num_classes, representation_size
        self.seq_length = (image_size // patch_size) ** 2 + 1
        patches = conv_stem_configs is None
        self.conv_proj = (
            nn.Conv2d(3, hidden_dim, patch_size, patch_size) if patches else _stem(conv_stem_configs or (), hidden_dim)
        )
        self.class_token = nn.Parameter(torch.zeros(1, 1, hidden_dim))
        self.encoder = Encoder(
            self.seq_length, num_layers, num_heads, hidden_dim, mlp_dim, dropout, attention_dropout, norm_layer
        )
        self.heads = nn.Sequential()
        if representation_size is not None:
            self.heads.pre_logits, self.heads.act = nn.Linear(hidden_dim, representation_size), nn.Tanh()
        head = nn.Linear(representation_size or hidden_dim, num_classes)
        if patches:
            initialise(self.conv_proj, {nn.Conv2d: _lecun_normal})
        else:
            initialise(self.conv_proj.conv_last, {nn.Conv2d: he_normal})
        initialise(self.heads, {nn.Linear: _lecun_normal})
        initialise(head, {nn.Linear: nn.init.zeros_})
        self.heads.head = head

    def _process_input(self, x: Tensor) -> Tensor:
        """The tokens of the patches. Programs call this to extract features."""
        if x.ndim != 4 or x.shape[2:] != (self.image_size,) * 2:
            raise AssertionError(
                f"Wrong image height or width! Expected {self.image_size} but got shape {tuple(x.shape)}"
            )
        tokens: Tensor = self.conv_proj(x).flatten(2).mT
        return tokens

    def forward(self, x: Tensor) -> Tensor:
        tokens = torch.cat([self.class_token.expand(len(x), -1, -1), self._process_input(x)], 1)
        scores: Tensor = self.heads(self.encoder(tokens)[:, 0])
        return scores


def interpolate_embeddings(
    image_size: int,
    patch_size: int,
    model_state: Mapping[str, Tensor],
    interpolation_mode: str = "bicubic",
    reset_heads: bool = False,
) -> OrderedDict[str, Tensor]:
    """A state dict for another size of image, with the grid of positions resized, and perhaps without the heads."""
    state = OrderedDict(item for item in model_state.items() if not (reset_heads and item[0].startswith("heads")))
    first, grid = state["encoder.pos_embedding"].tensor_split([1], 1)
    old, new = math.isqrt(grid.shape[1]), image_size // patch_size
    if old**2 != grid.shape[1]:
        raise ValueError(f"seq_length is not a perfect square! The checkpoint has {grid.shape[1]} patches")
    if old != new:
        grid = F.interpolate(grid.mT.unflatten(2, (old, old)), new, mode=interpolation_mode, align_corners=True)
        state["encoder.pos_embedding"] = torch.cat([first, grid.flatten(2).mT], 1)
    return state


def _sized(title: str, layers: int, heads: int, width: int, mlp: int) -> tuple[Callable[..., VisionTransformer], Any]:
    def make(image_size: int = 224, **options: Any) -> VisionTransformer:
        return VisionTransformer(image_size, int(title.rpartition("_")[2]), layers, heads, width, mlp, **options)

    return published(title, make, implied=lambda weights: {"image_size": weights.meta["min_size"][0]})


vit_b_16, ViT_B_16_Weights = _sized("ViT_B_16", 12, 12, 768, 3072)
vit_b_32, ViT_B_32_Weights = _sized("ViT_B_32", 12, 12, 768, 3072)
vit_l_16, ViT_L_16_Weights = _sized("ViT_L_16", 24, 16, 1024, 4096)
vit_l_32, ViT_L_32_Weights = _sized("ViT_L_32", 24, 16, 1024, 4096)
vit_h_14, ViT_H_14_Weights = _sized("ViT_H_14", 32, 16, 1280, 5120)
