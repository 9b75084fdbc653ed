"""`torch.nn._reduction`, by which losses outside PyTorch check their arguments."""

from __future__ import annotations

from rushlight.nn.functional._reduction import checked_reduction, chosen_reduction

__all__ = ["get_enum", "legacy_get_string"]


def get_enum(reduction: str) -> int:
    return ["none", "mean", "sum"].index(checked_reduction(reduction))


def legacy_get_string(size_average: bool | None, reduce: bool | None, emit_warning: bool = True) -> str:
    return chosen_reduction("mean", size_average, reduce)
