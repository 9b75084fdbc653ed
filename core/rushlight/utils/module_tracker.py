"""Says which modules the work that is running belongs to, forward and backward."""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import Self

from rushlight._autograd.engine import inspectors
from rushlight._autograd.graph import Node, RemovableHandle, observers
from rushlight.nn.modules._calling import register_module_forward_hook, register_module_forward_pre_hook
from rushlight.nn.modules.module import Module

__all__ = ["ModuleTracker"]


class ModuleTracker:
    """Follows this thread inside a `with` block. An outermost module is named by its class, and the others by path."""

    def __init__(self) -> None:
        self._running: list[tuple[object, frozenset[str]]] = []
        """The modules that are being called and the ids of the nodes that are being run, each with its parents."""
        self._names: dict[int, tuple[str, Module]] = {}
        self._thread: int | None = None
        self._undo = contextlib.ExitStack()

    @property
    def parents(self) -> set[str]:
        """`Global`, and the names of the modules that are running or whose gradients are being computed."""
        return {"Global", *(self._running[-1][1] if self._running else ())}

    @property
    def is_bw(self) -> bool:
        """Whether a module's gradients are being computed."""
        return any(isinstance(who, int) for who, _ in self._running)

    def __enter__(self) -> Self:
        self._thread = threading.get_ident()
        self._undo.enter_context(register_module_forward_pre_hook(self._enter_module))
        self._undo.enter_context(register_module_forward_hook(self._leave, always_call=True))
        observers.append(self._tag)
        self._undo.callback(observers.remove, self._tag)
        inspectors.append(self._leave_node)
        self._undo.callback(inspectors.remove, self._leave_node)
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()
        self._running, self._names, self._thread = [], {}, None

    def _enter_module(self, module: Module, _: object) -> None:
        if threading.get_ident() != self._thread:
            return
        if id(module) not in self._names:
            for path, each in module.named_modules(prefix=type(module).__name__):
                self._names.setdefault(id(each), (path, each))
        name = self._names[id(module)][0]
        caller, parents = self._running[-1] if self._running else (None, frozenset[str]())
        if isinstance(caller, int):  # a recomputation, which the node of any later module may have set off
            parents = frozenset(each for each in parents if name.startswith(f"{each}."))
        self._running.append((module, parents | {name}))

    def _tag(self, node: Node) -> None:
        if self._running and node._edges and threading.get_ident() == self._thread:
            RemovableHandle(
                node._own_hooks().before, functools.partial(self._enter_node, id(node), self._running[-1][1])
            )

    def _enter_node(self, node: int, parents: frozenset[str], _: object) -> None:
        if threading.get_ident() == self._thread:
            self._running.append((node, parents))

    def _leave_node(self, node: Node, _: object) -> None:
        if self._running and isinstance(who := self._running[-1][0], int) and who == id(node):
            self._leave(who)

    def _leave(self, who: object, *_: object) -> None:
        found = [at for at, (each, _) in enumerate(self._running) if each is who]
        if found and threading.get_ident() == self._thread:
            del self._running[found[-1] :]
