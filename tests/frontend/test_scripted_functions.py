from typing import NamedTuple

import numpy as np
import pytest

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


class Point(NamedTuple):
    x: float
    y: int


def annotated(a: float, b: int, c: bool, d: list[float], e: dict[str, tuple[float, int]], f: Point, g: float | None):
    return a, b, c, d, e, f.x, g


def commented(a, b=2):
    # type: (float, float) -> Tuple[float, float]
    return a, b


def test_arguments_take_their_annotated_types(agrees):
    def program(torch):
        arguments = torch.tensor(2), np.int64(3), 5, range(2), {"k": [1, 2]}, (1, 2)
        script = torch.jit.script
        return repr([script(annotated)(*arguments, g=1), script(annotated)(*arguments, None), script(commented)(1)])

    agrees(program)


def test_a_fraction_is_no_int(agrees):
    agrees(lambda torch: torch.jit.script(annotated)(1, 2.5, True, [], {}, (1, 2), None), raises=True)


def test_a_list_is_copied_on_the_way_in_and_shared_inside():
    @rushlight.jit.script
    def grow(items: list[int]):
        items.append(1)

    @rushlight.jit.script
    def grown(items: "list[int]"):
        grow(items)
        return items

    mine = [0]
    assert (grown(mine), mine) == ([0, 1], [0])
