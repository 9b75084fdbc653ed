"""Products, factorisations and Fourier transforms."""

from __future__ import annotations

from functools import partial

from operands import n, r, spd

from broad.calls import Row, first, forward_and_back, grad, infer, nn, torch

FAMILIES: dict[str, dict[str, Row]] = {
    "product": {
        "linear batch 1": lambda: infer(nn.Linear(2048, n(4096)), r(1, 2048)),
        "linear batch 4": lambda: infer(nn.Linear(2048, n(2048)), r(4, 2048)),
        "linear batch 16": lambda: infer(nn.Linear(2048, n(2048)), r(16, 2048)),
        "odd sizes": lambda: partial(torch.mm, r(n(331), 517), r(517, 263)),
        "tall Gram matrix": lambda: partial(lambda x: x.T @ x, r(n(100000), 16)),
        "points times 3x3": lambda: partial(torch.mm, r(n(300000), 3), r(3, 3)),
        "batched 4x4": lambda: partial(torch.bmm, r(n(30000), 4, 4), r(n(30000), 4, 4)),
        "einsum attention +grad": lambda: grad(
            torch.einsum, "bqhd,bkhd->bhqk", r(n(4), 128, 8, 32), r(n(4), 128, 8, 32)
        ),
        "einsum row dots": lambda: partial(torch.einsum, "nd,nd->n", r(n(16384), 64), r(n(16384), 64)),
        "einsum three operands": lambda: partial(
            torch.einsum, "bi,oij,bj->bo", r(n(256), 64), r(32, 64, 64), r(n(256), 64)
        ),
        "cross": lambda: partial(torch.linalg.cross, r(n(200000), 3), r(n(200000), 3)),
        **forward_and_back("cdist", lambda how: how(torch.cdist, r(n(512), 64), r(512, 64))),
        "cdist 3-d points": lambda: partial(torch.cdist, r(n(1024), 3), r(1024, 3)),
        "cdist p=1": lambda: partial(torch.cdist, r(n(256), 64), r(256, 64), 1),
        "pdist": lambda: partial(torch.pdist, r(n(512), 64)),
    },
    "linalg": {
        "inv batched 4x4": lambda: partial(torch.linalg.inv, spd(n(4096), 4)),
        "det batched 3x3": lambda: partial(torch.linalg.det, spd(n(8192), 3)),
        "solve batched 8x8 +grad": lambda: grad(torch.linalg.solve, spd(n(1024), 8), r(n(1024), 8, 2)),
        "cholesky batched 16x16": lambda: partial(torch.linalg.cholesky, spd(n(1024), 16)),
        "svd batched 3x3": lambda: partial(lambda a: torch.linalg.svd(a).S, r(n(1024), 3, 3)),
        "solve_triangular batched": lambda: partial(
            torch.linalg.solve_triangular, spd(n(1024), 8).tril(), r(n(1024), 8, 2), upper=False
        ),
        "solve 512": lambda: partial(torch.linalg.solve, spd(n(512)), r(n(512), 8)),
        "cholesky 384 +grad": lambda: grad(torch.linalg.cholesky, spd(n(384))),
        "cholesky_solve 512": lambda: partial(torch.cholesky_solve, r(n(512), 32), torch.linalg.cholesky(spd(n(512)))),
        "lu_factor 384": lambda: first(torch.linalg.lu_factor, spd(n(384))),
        "slogdet 384": lambda: partial(torch.linalg.slogdet, spd(n(384))),
        "qr": lambda: partial(torch.linalg.qr, r(n(1024), 64)),
        "eigh 192": lambda: first(torch.linalg.eigh, spd(n(192))),
        "svd 128": lambda: partial(lambda a: torch.linalg.svd(a, full_matrices=False).S, r(n(256), 128)),
        "lstsq": lambda: first(torch.linalg.lstsq, r(n(2048), 64), r(n(2048), 4)),
        "matrix_exp batched": lambda: partial(torch.linalg.matrix_exp, r(n(256), 8, 8)),
    },
    "fft": {
        **forward_and_back("rfft", lambda how: how(torch.fft.rfft, r(n(512), 1024))),
        "fft2": lambda: partial(torch.fft.fft2, r(n(8), 256, 256, dtype="complex64")),
        "spectral filter +grad": lambda: grad(
            lambda x, w: torch.fft.irfft2(torch.fft.rfft2(x) * w), r(n(4), 16, 64, 64), r(16, 64, 33, dtype="complex64")
        ),
        "stft power": lambda: partial(
            lambda x, w: torch.stft(x, 400, 160, window=w, return_complex=True).abs() ** 2,
            r(n(160000)),
            torch.hann_window(400),
        ),
        "istft": lambda: partial(
            torch.istft, r(257, n(600), dtype="complex64"), 512, 128, window=torch.hann_window(512)
        ),
    },
}
