"""Runs a program on a device and on the reference, and compares all the tensors that it leaves."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight_conformance._programs import REFERENCE, scope
from rushlight_conformance._tolerance import Mismatch


class Program(NamedTuple):
    """Statements, and the peer device that they may name."""

    statements: Sequence[str]
    peer: str
    whole: bool = True


def run(device: str, program: Program) -> None:
    """Raise Mismatch, or whatever the backend raised, unless the device gets the program right.

    Nothing is read back before the end, so an asynchronous device must keep the order by itself.
    """
    source = "\n".join(program.statements)
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = _results(source, scope(REFERENCE, REFERENCE))
        except (NameError, RuntimeError):
            if program.whole:
                raise
            return  # shrinking left out a statement that another needs
        results = _results(source, scope(device, program.peer))
    for name, (shape, values) in expected.items():
        got_shape, got = results[name]
        if got_shape != shape:
            raise _mismatch(f"tuple({name}.shape)", got_shape, shape)
        if got != values:
            got, values = np.array(got, object), np.array(values, object)
            where = tuple(np.argwhere(np.asarray(got != values))[0])
            raise _mismatch(f"{name}.tolist(){''.join(f'[{index}]' for index in where)}", got[where], values[where])


def _results(source: str, names: dict[str, Any]) -> dict[str, tuple[tuple[int, ...], Any]]:
    tensors: dict[str, Any] = {}
    exec(source, names, tensors)
    return {name: (tuple(tensor.shape), tensor.tolist()) for name, tensor in tensors.items()}


def _mismatch(expression: str, got: object, expected: object) -> Mismatch:
    return Mismatch(f"{expression} is {got!r}, but should be {expected!r}", claim=f"{expression} == {expected!r}")


def shrink(program: Program, fails: Callable[[Program], bool]) -> Program:
    """The program without every statement that its failure does not need."""
    while True:
        before = program
        for at in reversed(range(len(program.statements))):
            shorter = Program([*program.statements[:at], *program.statements[at + 1 :]], program.peer, whole=False)
            if fails(shorter):
                program = shorter
        if program is before:
            return program


def snippet(program: Program, device: str, claim: str | None) -> str:
    """A script that fails as the program does. Without a claim to assert, it reads every tensor back."""
    places = f"device, peer, host = {device!r}, {program.peer!r}, {REFERENCE!r}"
    read_back = "[each.tolist() for each in list(globals().values()) if isinstance(each, torch.Tensor)]"
    lines = ["import rushlight as torch", "", places, *program.statements, f"assert {claim}" if claim else read_back]
    return "\n".join(lines) + "\n"
