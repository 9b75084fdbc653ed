"""One device as the planners see it: memory, libraries, and something that compiles kernels and launches them."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rushlight.plugin import Call, DType, Launch, bfloat16, float16
from rushlight_cuda import _packing
from rushlight_cuda._cache import cached
from rushlight_cuda._geometry import THREADS, Dim, Shape, coalesce, divide_up
from rushlight_cuda._memory import Memory
from rushlight_cuda._packing import Row
from rushlight_cuda._source import Variant

if TYPE_CHECKING:
    from rushlight_cuda._cupy.blas import Blas
    from rushlight_cuda._cupy.driver import Driver
    from rushlight_cuda._cupy.fft import Transforms
    from rushlight_cuda._cupy.solver import Solver

Planner = Callable[["Gpu", Call], Launch | None]

_TENSOR_CORES = {float16: 7, bfloat16: 8}  # the first compute capability that has them
_MOST_SCRATCH = 2**28  # elements, beside whose traffic a launch costs nothing


class Unsupported(Exception):
    """A call does not fit the limits of a launch."""


class Gpu:
    """The state that the launches on one device share. Each library is loaded when it is first needed."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.memory = Memory(driver)
        self._functions: dict[Variant, int] = {}

    @cached_property
    def scratch_elements(self) -> int:
        """The contract's: as float32, up to 1/32 of the memory. What is free would differ from run to run."""
        return min(_MOST_SCRATCH, 1 << (self.driver.properties.total_memory // 128).bit_length() - 1)

    @property
    def fast_halves(self) -> frozenset[DType]:
        """The contract's."""
        return frozenset(dtype for dtype, first in _TENSOR_CORES.items() if self.driver.properties.major >= first)

    @cached_property
    def blas(self) -> Blas:
        from rushlight_cuda._cupy.blas import Blas

        return Blas(self.driver)

    @cached_property
    def solver(self) -> Solver:
        from rushlight_cuda._cupy.solver import Solver

        return Solver(self.driver, self.memory)

    @cached_property
    def transforms(self) -> Transforms:
        from rushlight_cuda._cupy.fft import Transforms

        return Transforms(self.driver)

    def kernel(
        self,
        template: str,
        dims: Sequence[Dim],
        rows: Sequence[Row],
        *,
        blocks: int,
        length: int,
        settings: Mapping[str, int],
        macros: Mapping[str, object] | None = None,
        reach: int = 0,
    ) -> Launch:
        """A launch of a template, which takes a (storage or number, offset) pair for each row.

        `length` and `reach` are those of `is_wide`.
        """
        operands = struct.Struct(_packing.operand_format(rows))
        walk = _packing.pack_walk(self.driver.faults.address, dims, rows, settings.values())
        if operands.size + len(walk) > _packing.MAX_BYTES:
            raise Unsupported
        variant = Variant(
            template,
            tuple([row[:3] for row in rows]),
            tuple(settings),
            tuple(macros.items()) if macros else (),
            _packing.padded_rank(dims),
            _packing.is_wide(dims, rows, length, blocks, reach),
        )
        function = self._functions.get(variant) or self._load(variant)
        itemsizes = [(2 * at, 0 if row.scalar else row.stored.itemsize) for at, row in enumerate(rows)]
        pack, start = operands.pack, self.driver.launch

        def launch(*given: Any) -> None:
            words = [given[at].address + given[at + 1] * size if size else given[at] for at, size in itemsizes]
            start(function, blocks, THREADS, pack(*words) + walk)

        return launch

    def for_each_place(
        self,
        template: str,
        batch: Shape,
        rows: Sequence[Row],
        *,
        length: int,
        settings: Mapping[str, int],
        macros: Mapping[str, object] | None = None,
        threads: int = 1,
        lead: int | None = 0,
    ) -> Launch:
        """`kernel`, with that many threads for each place of a batch."""
        dims = coalesce(batch, [row.strides for row in rows], lead)
        blocks = divide_up(threads * math.prod(batch), THREADS)
        return self.kernel(template, dims, rows, blocks=blocks, length=length, settings=settings, macros=macros)

    def _load(self, variant: Variant) -> int:
        source, driver = variant.source(), self.driver
        image = cached(f"{driver.toolchain}\n{source}", lambda: driver.compile(source))
        return self._functions.setdefault(variant, driver.load(image))
