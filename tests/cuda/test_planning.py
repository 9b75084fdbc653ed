"""Launch geometry, coalescing and argument packing, as pure functions."""

import itertools
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rushlight.plugin import Device, Spec, float32, int64
from rushlight_cuda._geometry import DEPTH, THREADS, Dim, coalesce, form_teams, row_major, whole_row_teams
from rushlight_cuda._packing import Row, is_wide, operand_format, pack_walk, scalar_row
from rushlight_cuda._products import Matrix, as_gemm

quickly = settings(max_examples=60, deadline=None, database=None, derandomize=True)


@pytest.mark.parametrize(
    ("strides", "dims"),
    [
        ([(12, 4, 1), (12, 4, 1)], [(24, (1, 1))]),
        ([(1, 2, 6), (1, 2, 6)], [(24, (1, 1))]),
        ([(12, 4, 1), (0, 0, 1)], [(4, (1, 1)), (6, (4, 0))]),
        ([(12, 4, 1), (1, 8, 2)], [(12, (1, 2)), (2, (12, 1))]),
    ],
)
def test_dimensions_merge_in_memory_order(strides, dims):
    assert coalesce((2, 3, 4), strides) == dims


@quickly
@given(st.lists(st.tuples(st.integers(1, 3), *[st.sampled_from([0, 1, 2, 3, 6])] * 2), min_size=1, max_size=4))
def test_merging_visits_the_same_elements(dims):
    def visits(walk):
        places = itertools.product(*(range(size) for size, _ in walk))
        return sorted(
            [sum(at * strides[operand] for at, (_, strides) in zip(place, walk, strict=True)) for operand in (0, 1)]
            for place in places
        )

    shape, *strides = zip(*dims, strict=True)
    assert visits(coalesce(shape, strides)) == visits([(size, each) for size, *each in dims])


@quickly
@given(st.integers(1, 2**20), st.integers(1, 2**18), st.booleans())
def test_teams_cover_each_row_in_bounded_sums(n, places, across):
    strides, step = ((1,), places) if across else ((n,), 1)
    teams = form_teams((places,), strides, n, step)
    assert THREADS % teams.lanes == 0
    assert teams.chunk <= teams.lanes * DEPTH
    assert teams.chunks < max(n, 2)
    assert teams.chunks * places * teams.lanes <= teams.blocks(places) * THREADS
    assert teams.blocks(places) < 2**31
    whole = whole_row_teams((places,), strides, n, step)
    assert whole.chunks == 1 if n <= THREADS * DEPTH else whole is None


def test_positions_widen_at_2_to_the_31():
    def wide(size, stride, length=1):
        return is_wide([Dim(size, (stride,))], [Row("x", float32, float32, (stride,), 1)], length, blocks=1)

    assert [wide(2, 2**31 - 1), wide(2, 2**31), wide(2, 2**30, 2**30 + 1), wide(1, 0, 2**31)] == [False, *[True] * 3]


def test_arguments_are_words_of_8_bytes():
    rows = [Row("x", float32, float32, (5,), 1), scalar_row("a", float32, (3,)), scalar_row("b", int64, (3,))]
    assert struct.pack(operand_format(rows), 512, 0.5, -1) == struct.pack("<QQQdQq", 512, 0, 0, 0.5, 0, -1)
    walk = pack_walk(64, [Dim(3, (5, 0, 0))], rows, [9])
    assert struct.unpack("<23Q", walk) == (64, 3, 1, 3, 0, 0, 0, 1, 5, 0, 0, 0, *[0] * 10, 9)


def gemm(*layouts):
    return as_gemm(*(Spec(Device("cuda"), float32, shape, strides or row_major(shape)) for shape, strides in layouts))


def test_a_row_major_product_is_that_of_the_transposes():
    plan, exchanged = gemm(((7, 2, 4), None), ((7, 2, 3), None), ((7, 3, 4), (0, 1, 3)))
    assert (exchanged, plan.m, plan.n, plan.k, plan.batch) == (True, 4, 2, 3, 7)
    assert (plan.a, plan.b, plan.c) == (Matrix(True, 3, 0), Matrix(False, 3, 6), Matrix(False, 4, 8))


@pytest.mark.parametrize(
    ("out", "a"),
    [(None, (6, 0, 1)), (None, (12, 6, 2)), (None, (6, 2**31, 1)), ((4, 28, 1), None)],
    ids=["broadcast rows", "no unit stride", "beyond an int", "interleaved results"],
)
def test_layouts_that_cublas_does_not_take(out, a):
    assert gemm(((7, 2, 4), out), ((7, 2, 3), a), ((7, 3, 4), None)) is None
