"""Convolution, pooling and resampling."""

from __future__ import annotations

from operands import ints, last, n, r, u

from broad.calls import F, Row, forward_and_back, grad, infer, nn

FAMILIES: dict[str, dict[str, Row]] = {
    "conv": {
        **forward_and_back(
            "depthwise 3x3", lambda how: how(nn.Conv2d(96, 96, 3, 1, 1, groups=96), r(n(4), 96, 56, 56))
        ),
        **forward_and_back(
            "depthwise 3x3 stride 2", lambda how: how(nn.Conv2d(96, 96, 3, 2, 1, groups=96), r(n(4), 96, 56, 56))
        ),
        **forward_and_back(
            "depthwise 7x7 on 14x14", lambda how: how(nn.Conv2d(384, 384, 7, 1, 3, groups=384), r(n(4), 384, 14, 14))
        ),
        "depthwise 3x3 on 7x7": lambda: infer(nn.Conv2d(960, 960, 3, 1, 1, groups=960), r(n(8), 960, 7, 7)),
        "depthwise channels_last": lambda: infer(nn.Conv2d(144, 144, 3, 1, 1, groups=144), last(r(n(8), 144, 28, 28))),
        **forward_and_back("32 groups", lambda how: how(nn.Conv2d(128, 128, 3, 1, 1, groups=32), r(n(4), 128, 28, 28))),
        "dilated +grad": lambda: grad(nn.Conv2d(64, 64, 3, 1, 4, 4), r(n(2), 64, 32, 32)),
        **forward_and_back(
            "transposed 4x4", lambda how: how(nn.ConvTranspose2d(128, 64, 4, 2, 1), r(n(4), 128, 16, 16))
        ),
        **forward_and_back("1x1", lambda how: how(nn.Conv2d(256, 64, 1), r(n(4), 256, 28, 28))),
        **forward_and_back("7x7 stem", lambda how: how(nn.Conv2d(3, 64, 7, 2, 3), r(n(1), 3, 224, 224))),
        "3x3 stride 2 +grad": lambda: grad(nn.Conv2d(64, 128, 3, 2, 1), r(n(4), 64, 28, 28)),
        "3x3 512 channels on 7x7": lambda: infer(nn.Conv2d(512, 512, 3, 1, 1), r(n(1), 512, 7, 7)),
        "16x16 patches": lambda: infer(nn.Conv2d(3, 384, 16, 16), r(n(2), 3, 224, 224)),
        **forward_and_back("channels_last", lambda how: how(nn.Conv2d(64, 64, 3, 1, 1), last(r(n(4), 64, 28, 28)))),
        "one channel blur": lambda: infer(nn.Conv2d(1, 1, 11, 1, 5), r(n(1), 1, 256, 256)),
        **forward_and_back("1d", lambda how: how(nn.Conv1d(80, 128, 5, padding=2), r(n(4), 80, 500))),
        "1d depthwise +grad": lambda: grad(nn.Conv1d(256, 256, 31, padding=15, groups=256), r(n(4), 256, 200)),
        "1d transposed": lambda: infer(nn.ConvTranspose1d(128, 64, 16, 8, 4), r(n(2), 128, 256)),
        **forward_and_back("3d", lambda how: how(nn.Conv3d(16, 32, 3, 1, 1), r(n(1), 16, 16, 20, 20))),
        "unfold +grad": lambda: grad(F.unfold, r(n(2), 32, 32, 32), 3, padding=1),
    },
    "pool": {
        **forward_and_back("max 3x3 stride 2", lambda how: how(F.max_pool2d, r(n(2), 64, 56, 56), 3, 2, 1)),
        "max channels_last": lambda: infer(F.max_pool2d, last(r(n(8), 64, 56, 56)), 3, 2, 1),
        "max 1d": lambda: infer(F.max_pool1d, r(n(16), 128, 500), 4),
        "max 3d +grad": lambda: grad(F.max_pool3d, r(n(2), 16, 16, 32, 32), 2),
        "average 2x2 +grad": lambda: grad(F.avg_pool2d, r(n(4), 64, 56, 56), 2),
        "average 3x3 stride 1": lambda: infer(F.avg_pool2d, r(n(4), 64, 35, 35), 3, 1, 1, count_include_pad=False),
        "global average +grad": lambda: grad(F.adaptive_avg_pool2d, r(n(32), 512, 7, 7), 1),
        "adaptive average uneven +grad": lambda: grad(F.adaptive_avg_pool2d, r(n(4), 128, 30, 30), 7),
        "adaptive max uneven +grad": lambda: grad(F.adaptive_max_pool2d, r(n(4), 128, 30, 30), 7),
    },
    "resample": {
        **forward_and_back("nearest x2", lambda how: how(F.interpolate, r(n(4), 64, 32, 32), scale_factor=2)),
        **forward_and_back(
            "bilinear x2", lambda how: how(F.interpolate, r(n(4), 64, 32, 32), scale_factor=2, mode="bilinear")
        ),
        "bicubic": lambda: infer(F.interpolate, r(n(2), 3, 300, 400), (224, 224), mode="bicubic"),
        "antialias": lambda: infer(F.interpolate, r(n(2), 3, 480, 640), (224, 224), mode="bilinear", antialias=True),
        "antialias uint8": lambda: infer(
            F.interpolate, ints(256, n(2), 3, 480, 640, dtype="uint8"), (224, 224), mode="bilinear", antialias=True
        ),
        "trilinear": lambda: infer(F.interpolate, r(n(1), 8, 16, 24, 24), scale_factor=2, mode="trilinear"),
        **forward_and_back(
            "grid_sample",
            lambda how: how(F.grid_sample, r(n(4), 16, 64, 64), u(n(4), 64, 64, 2) * 2 - 1, align_corners=False),
        ),
        "grid_sample RGB": lambda: infer(
            F.grid_sample, r(n(4), 3, 224, 224), u(n(4), 224, 224, 2) * 2 - 1, align_corners=False
        ),
        "affine_grid": lambda: infer(F.affine_grid, r(n(16), 2, 3), (n(16), 3, 128, 128), align_corners=False),
        "pixel_shuffle": lambda: infer(F.pixel_shuffle, r(n(4), 64, 64, 64), 2),
        **{
            f"pad {mode} +grad": lambda mode=mode: grad(F.pad, r(n(4), 64, 56, 56), (2, 2, 2, 2), mode)
            for mode in ("constant", "reflect", "replicate", "circular")
        },
    },
}
