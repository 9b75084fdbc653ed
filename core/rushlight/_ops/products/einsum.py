"""Sums of products over labelled dimensions. They are planned once, and done two operands at a time by `matmul`."""

from __future__ import annotations

import itertools
import math
import re
import string
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rushlight._base.layout import Shape
from rushlight._base.memo import memoize
from rushlight._base.promotion import promote_types
from rushlight._define import function, op
from rushlight._define.arguments import as_dims, as_int, as_ints, require_same_dtype
from rushlight._ops.products.matmul import matmul
from rushlight._tensor import Tensor

_LETTERS = string.ascii_uppercase + string.ascii_lowercase

Labels = tuple[int, ...]
"""One for each dimension: the position of its letter or, under an ellipsis, its negative position from the end."""


class _Arrangement(NamedTuple):
    """A permutation of dimensions and then a reshape, either of which is None if it would change nothing."""

    order: Shape | None
    shape: Shape | None

    def apply(self, tensor: Tensor) -> Tensor:
        tensor = tensor if self.order is None else tensor.permute(self.order)
        return tensor if self.shape is None else tensor.reshape(self.shape)


class _Step(NamedTuple):
    """Joins two of the operands, and appends the result to them."""

    positions: tuple[int, int]
    arrangements: tuple[_Arrangement, _Arrangement]
    shape: Shape | None
    """That of the result if anything is summed; None for a product element by element."""


class _Preparation(NamedTuple):
    """What one operand can do by itself, in this order."""

    diagonals: tuple[Shape, ...]
    broadcast: Shape
    summed: Shape

    def apply(self, tensor: Tensor) -> Tensor:
        for first, second in self.diagonals:
            tensor = tensor.diagonal(0, first, second)
        if self.broadcast:
            tensor = tensor.squeeze(self.broadcast)
        return tensor.sum(self.summed) if self.summed else tensor


def _name(label: int) -> str:
    return _LETTERS[label] if 0 <= label < len(_LETTERS) else "..."


def _sizes(inputs: Sequence[Labels], shapes: Sequence[Shape]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for position, (labels, shape) in enumerate(zip(inputs, shapes, strict=True)):
        for label, size in zip(labels, shape, strict=True):
            if (first := shape[labels.index(label)]) != size:
                raise RuntimeError(
                    f"einsum(): subscript {_name(label)} is repeated for operand {position} but the sizes don't "
                    f"match, {size} != {first}"
                )
            if sizes.setdefault(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise RuntimeError(
                    f"einsum(): subscript {_name(label)} has size {size} for operand {position} which does not "
                    f"broadcast with previously seen size {sizes[label]}"
                )
    return sizes


_MOST_SEARCHED = 32
"""Finding the best pair takes cubic time, so while more operands than this are left, they are joined in turn."""


class _Contraction:
    """The plan for operands of known shapes."""

    def __init__(self, inputs: tuple[Labels, ...], output: Labels, shapes: tuple[Shape, ...]) -> None:
        self._output, self._sizes = output, _sizes(inputs, shapes)
        # A dimension of size 1 that broadcasts is no occurrence of its label.
        self._terms = {
            position: tuple(label for label, size in zip(labels, shape, strict=True) if size == self._sizes[label])
            for position, (labels, shape) in enumerate(zip(inputs, shapes, strict=True))
        }
        self._preparations = [self._prepare(position, labels) for position, labels in enumerate(inputs)]
        self._steps = [self._join(position) for position in range(len(inputs), 2 * len(inputs) - 1)]
        (last,) = self._terms.values()
        self._order = None if self._steps and last == output else tuple(map(last.index, output))

    def _needed(self, *without: int) -> set[int]:
        """The labels of the output, and of all operands but those at the given positions."""
        return set(self._output).union(*(labels for at, labels in self._terms.items() if at not in without))

    def _count(self, labels: Iterable[int]) -> int:
        return math.prod(self._sizes[label] for label in labels)

    def _prepare(self, position: int, given: Labels) -> _Preparation:
        labels, diagonals, needed = list(given), [], self._needed(position)
        for label in dict.fromkeys(given):
            while labels.count(label) > 1:
                first = labels.index(label)
                second = labels.index(label, first + 1)
                diagonals.append((first, second))
                labels = [each for dim, each in enumerate(labels) if dim not in (first, second)] + [label]
        present = [label for label in labels if label in self._terms[position]]
        self._terms[position] = tuple(label for label in present if label in needed)
        broadcast = tuple(dim for dim, label in enumerate(labels) if label not in present)
        return _Preparation(tuple(diagonals), broadcast, tuple(present.index(x) for x in present if x not in needed))

    def _cost(self, pair: tuple[int, int]) -> tuple[bool, int, int]:
        """The greedy choice: no outer product if it can wait, then the least growth in memory, then the least work."""
        left, right = (set(self._terms[at]) for at in pair)
        growth = self._count((left | right) & self._needed(*pair)) - self._count(left) - self._count(right)
        return left.isdisjoint(right), growth, self._count(left | right)

    def _join(self, position: int) -> _Step:
        candidates = list(self._terms)[-2:] if len(self._terms) > _MOST_SEARCHED else self._terms
        first, second = min(itertools.combinations(candidates, 2), key=self._cost)
        left, right = self._terms.pop(first), self._terms.pop(second)
        needed = self._needed()
        kept = [label for label in dict.fromkeys(self._output + left + right) if label in needed & {*left, *right}]
        summed = [label for label in left if label not in needed]
        if not summed:
            self._terms[position] = tuple(kept)
            aligned = (self._arrange(term, [[x] if x in term else [] for x in kept]) for term in (left, right))
            return _Step((first, second), (next(aligned), next(aligned)), None)
        batch = [label for label in kept if label in left and label in right]
        free = [label for label in kept if label not in batch]
        if free and free[0] in right:  # then the transposed product is the one in the output's order
            first, second, left, right = second, first, right, left
        rows, columns = ([label for label in free if label in term] for term in (left, right))
        self._terms[position] = labels = (*batch, *rows, *columns)
        each = [[label] for label in batch]
        arrangements = self._arrange(left, [*each, rows, summed]), self._arrange(right, [*each, summed, columns])
        return _Step((first, second), arrangements, tuple(self._sizes[label] for label in labels))

    def _arrange(self, labels: Labels, groups: Sequence[Sequence[int]]) -> _Arrangement:
        """Makes one dimension of each group of labels."""
        order = tuple(labels.index(label) for group in groups for label in group)
        merges = any(len(group) != 1 for group in groups)
        return _Arrangement(
            None if list(order) == sorted(order) else order, tuple(map(self._count, groups)) if merges else None
        )

    def run(self, operands: Sequence[Tensor]) -> Tensor:
        """The result, which for one operand is a view if nothing is summed."""
        prepared = zip(self._preparations, operands, strict=True)
        tensors = {at: how.apply(operand) for at, (how, operand) in enumerate(prepared)}
        for at, operand in enumerate(operands):
            if (dtype := tensors[at]._spec.dtype) is not operand._spec.dtype:  # a sum widens integers
                tensors = {key: each.to(promote_types(dtype, each._spec.dtype)) for key, each in tensors.items()}
                break
        for position, ((first, second), (of_first, of_second), shape) in enumerate(self._steps, len(operands)):
            left, right = of_first.apply(tensors.pop(first)), of_second.apply(tensors.pop(second))
            tensors[position] = left * right if shape is None else matmul(left, right).view(shape)
        result = _Arrangement(self._order, None).apply(tensors.popitem()[1])
        # Beyond two operands the layout would depend on the order of the work, and so on the sizes.
        return result.contiguous() if len(operands) > 2 else result


_contraction = memoize(_Contraction)


def _labels(term: str, covered: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    return (*map(_LETTERS.index, before), *range(-covered if ellipsis else 0, 0), *map(_LETTERS.index, after))


@memoize
def _parse(equation: str, ranks: Shape) -> tuple[tuple[Labels, ...], Labels]:
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    for term in (*terms, result):
        if not re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term):
            raise RuntimeError(
                f"einsum(): invalid subscript in {term!r}: subscripts must be in [a-zA-Z], with at most one ellipsis"
            )
    if len(terms) != len(ranks):
        raise RuntimeError(
            f"einsum(): {'more' if len(ranks) > len(terms) else 'fewer'} operands were provided than specified in the "
            f"equation: {len(ranks)} for {equation!r}"
        )
    covered = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    for position, (term, count) in enumerate(zip(terms, covered, strict=True)):
        if count < 0 or (count and "..." not in term):
            raise RuntimeError(
                f"einsum(): the number of subscripts in the equation ({term!r}) does not match the number of "
                f"dimensions ({ranks[position]}) for operand {position}"
            )
    if not arrow:
        result = "..." + "".join(letter for letter in _LETTERS if given.count(letter) == 1)
    for letter in result.replace("...", ""):
        if result.count(letter) > 1 or letter not in given:
            fault = "appears more than once in the output" if letter in given else "does not appear in the equation"
            raise RuntimeError(f"einsum(): output subscript {letter} {fault}: {equation!r}")
    return tuple(map(_labels, terms, covered)), _labels(result, max(covered))


def _term(sublist: Iterable[Any]) -> str:
    subscripts = [each if each is ... else as_int(each) for each in sublist]
    if any(each is not ... and not 0 <= each < len(_LETTERS) for each in subscripts):
        raise ValueError(f"einsum(): subscript in subscript list is not within the valid range [0, 52): {subscripts}")
    return "".join("..." if each is ... else _LETTERS[each] for each in subscripts)


@function
def einsum(*args: Any) -> Tensor:
    """A sum of products over labels: `einsum("ij,jk->ik", a, b)` or `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""
    if len(args) < 2:
        raise ValueError("einsum(): must specify the equation string and at least one operand, or its subscripts list")
    if isinstance(args[0], Tensor):
        equation = ",".join(map(_term, args[1::2])) + (f"->{_term(args[-1])}" if len(args) % 2 else "")
        operands: Sequence[Any] = args[:-1:2]
    else:
        equation, operands = args[0], args[1] if len(args) == 2 and isinstance(args[1], (tuple, list)) else args[1:]
    if not (isinstance(equation, str) and all(isinstance(each, Tensor) for each in operands)):
        raise TypeError(f"einsum() takes an equation and Tensors, but got {[type(each).__name__ for each in args]}")
    shapes = tuple([each._spec.shape for each in operands])
    return _contraction(*_parse(equation, tuple(map(len, shapes))), shapes).run(operands)


def _paired_dims(dims: Any, a_rank: int, b_rank: int) -> tuple[Shape, Shape]:
    if isinstance(dims, Tensor):
        dims = dims.tolist() if dims._spec.numel > 1 else dims.item()
    if isinstance(dims, (tuple, list)):
        if len(dims) != 2 or len(as_ints(dims[0])) != len(as_ints(dims[1])):
            raise RuntimeError(f"tensordot expects two dimension lists of the same length, but got dims={dims}")
        return as_dims(dims[0], a_rank), as_dims(dims[1], b_rank)
    count = as_int(dims)
    if not 0 <= count <= min(a_rank, b_rank):
        raise RuntimeError(f"tensordot expects dims >= 0, and at most the operands' ranks, but got dims={count}")
    return tuple(range(a_rank - count, a_rank)), tuple(range(count))


@function(out="lossless")
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """The sum of products over two lists of dimensions, or over the last `dims` of `a` and the first of `b`."""
    require_same_dtype("tensordot", a=a, b=b)
    shapes = first, second = a._spec.shape, b._spec.shape
    a_dims, b_dims = _paired_dims(dims, len(first), len(second))
    partners = dict(zip(b_dims, a_dims, strict=True))
    for theirs, ours in partners.items():
        if first[ours] != second[theirs] and 1 not in (first[ours], second[theirs]):
            raise RuntimeError(
                f"contracted dimensions need to match, but first has size {first[ours]} in dim {ours} and second "
                f"has size {second[theirs]} in dim {theirs}"
            )
    left = tuple(range(len(first)))
    right = tuple(partners.get(dim, len(first) + dim) for dim in range(len(second)))
    output = tuple(label for label in left + right if label not in a_dims)
    return _contraction((left, right), output, shapes).run((a, b)).to(a._spec.dtype).contiguous()


@op(out="lossless")
def inner(input: Tensor, other: Tensor) -> Tensor:
    """The sum of products over the last dimension of both tensors. With a 0-dim tensor it is their product."""
    first, second = input._spec.shape, other._spec.shape
    if not (first and second):
        return input * other
    if first[-1] != second[-1]:
        raise RuntimeError(
            f"inner() the last dimension must match on both input tensors but got shapes {list(first)} and "
            f"{list(second)}"
        )
    return tensordot(input, other, (-1, -1))
