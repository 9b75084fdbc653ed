"""The `meta` device, whose tensors have shapes and no values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from rushlight._base.dtypes import DTYPES, DType
from rushlight.plugin._backend import Backend, Launch

if TYPE_CHECKING:
    from rushlight.plugin._call import Call


class MetaBackend(Backend[object]):
    """Takes every call, and does nothing."""

    contract = 1
    dtypes = DTYPES

    def allocate(self, dtype: DType, count: int) -> object:
        return object()

    def upload(self, storage: object, offset: int, values: Any) -> None:
        return

    def download(self, storage: object, offset: int, count: int) -> NoReturn:
        raise NotImplementedError(
            "Cannot copy out of meta tensor; no data! To give a module memory, use to_empty() in place of to()."
        )

    def prepare(self, call: Call) -> Launch:
        return lambda *_: None

    def reinterpret(self, storage: object, dtype: DType) -> object:
        return storage

    def address(self, storage: object) -> int:
        return 0
