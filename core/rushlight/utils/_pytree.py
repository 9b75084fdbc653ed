"""Trees of values under PyTorch's names, with the paths to their leaves."""

from __future__ import annotations

import dataclasses
import functools
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from rushlight._base import trees
from rushlight._base.trees import NODES as SUPPORTED_NODES
from rushlight._base.trees import IsLeaf, LeafSpec, NodeDef, TreeSpec

PyTree: TypeAlias = Any
Context: TypeAlias = Any
KeyPath = tuple[Any, ...]

tree_flatten, tree_leaves, tree_map, _get_node_type = trees.flatten, trees.leaves, trees.mapped, trees.node_type
treespec_leaf = LeafSpec


def register_pytree_node(
    cls: type,
    flatten_fn: Callable[..., Any],
    unflatten_fn: Callable[..., Any],
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: object = None,
    from_dumpable_context: object = None,
    flatten_with_keys_fn: Callable[..., Any] | None = None,
) -> None:
    """Make a class a container. The options for writing a structure out go unused, as none is ever written."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as pytree node.")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)


def _register_pytree_node(cls: type, flatten_fn: Any, unflatten_fn: Any, *unused: object, **options: Any) -> None:
    SUPPORTED_NODES.pop(cls, None)
    register_pytree_node(cls, flatten_fn, unflatten_fn, **options)


_private_register_pytree_node = _register_pytree_node


def _deregister_pytree_node(cls: type) -> None:
    del SUPPORTED_NODES[cls]


def register_dataclass(cls: type[Any], *, serialized_type_name: str | None = None) -> None:
    """Make a dataclass a container of those of its fields that are not None."""

    def with_keys(value: Any) -> tuple[list[tuple[Any, Any]], Any]:
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
        present = [name for name, each in fields.items() if each is not None]
        return [(GetAttrKey(name), fields[name]) for name in present], [present, sorted(fields.keys() - set(present))]

    def flatten(value: Any) -> tuple[list[Any], Any]:
        pairs, context = with_keys(value)
        return [child for _, child in pairs], context

    def unflatten(children: Iterable[Any], context: Any) -> Any:
        return cls(**dict(zip(context[0], children, strict=True)), **dict.fromkeys(context[1]))

    _register_pytree_node(cls, flatten, unflatten, flatten_with_keys_fn=with_keys)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The tree of a structure, with these leaves."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"Expected `treespec` to be an instance of TreeSpec, but got {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """The tree without its leaves."""
    return tree_flatten(tree, is_leaf)[1]


def tree_is_leaf(tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether a value is no container."""
    return _get_node_type(tree) not in SUPPORTED_NODES or bool(is_leaf and is_leaf(tree))


def tree_iter(tree: PyTree, is_leaf: IsLeaf = None) -> Iterator[Any]:
    """The leaves, depth first."""
    return iter(tree_leaves(tree, is_leaf))


def arg_tree_leaves(*args: PyTree, **kwargs: PyTree) -> list[Any]:
    """The leaves of all the arguments."""
    return tree_leaves((args, kwargs))


def tree_map_(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`tree_map` for its effects. The tree itself is returned."""
    tree_map(func, tree, *rests, is_leaf=is_leaf)
    return tree


def map_only(kinds: Any, /) -> Callable[[Callable[[Any], Any]], Callable[[Any], Any]]:
    """Decorate a function to pass on unchanged whatever is not of some classes, or fails a predicate."""
    wanted = kinds if callable(kinds) and not isinstance(kinds, type) else lambda value: isinstance(value, kinds)
    return lambda func: functools.wraps(func)(lambda value: func(value) if wanted(value) else value)


def tree_map_only(kinds: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`tree_map` on the leaves that `map_only` picks."""
    return tree_map(map_only(kinds)(func), tree, is_leaf=is_leaf)


def tree_map_only_(kinds: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`tree_map_` on the leaves that `map_only` picks."""
    return tree_map_(map_only(kinds)(func), tree, is_leaf=is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf passes."""
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf passes."""
    return any(map(pred, tree_leaves(tree, is_leaf)))


def tree_all_only(kinds: Any, /, pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf of some classes passes."""
    return tree_all(lambda leaf: not isinstance(leaf, kinds) or pred(leaf), tree, is_leaf)


def tree_any_only(kinds: Any, /, pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf of some classes passes."""
    return tree_any(lambda leaf: isinstance(leaf, kinds) and pred(leaf), tree, is_leaf)


def _broadcast_to_and_flatten(tree: PyTree, treespec: TreeSpec) -> list[Any] | None:
    try:
        return trees.broadcast(tree, treespec)
    except ValueError:
        return None


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    """A step to an item of a sequence."""

    idx: int

    def get(self, sequence: Any) -> Any:
        return sequence[self.idx]

    def __str__(self) -> str:
        return f"[{self.idx!r}]"


@dataclasses.dataclass(frozen=True)
class MappingKey:
    """A step to a value of a mapping."""

    key: Any

    def get(self, mapping: Any) -> Any:
        return mapping[self.key]

    def __str__(self) -> str:
        return f"[{self.key!r}]"


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """A step to an attribute."""

    name: str

    def get(self, obj: Any) -> Any:
        return getattr(obj, self.name)

    def __str__(self) -> str:
        return f".{self.name}"


_dict_flatten, _dict_unflatten = SUPPORTED_NODES[dict][1:3]


def _dict_flatten_with_keys(table: dict[Any, Any]) -> tuple[list[tuple[Any, Any]], Context]:
    return [(MappingKey(key), value) for key, value in table.items()], list(table)


def _steps(container: Any) -> Iterable[tuple[Any, Any]]:
    node = SUPPORTED_NODES[_get_node_type(container)]
    if node.flatten_with_keys_fn or isinstance(container, dict):
        return (node.flatten_with_keys_fn or _dict_flatten_with_keys)(container)[0]
    children = list(node.flatten_fn(container)[0])
    keys = map(GetAttrKey, container._fields) if node.type is namedtuple else map(SequenceKey, range(len(children)))
    return zip(keys, children, strict=True)


def tree_leaves_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """Each leaf after the steps that lead to it."""
    if tree_is_leaf(tree, is_leaf):
        return [((), tree)]
    return [
        ((step, *path), leaf) for step, child in _steps(tree) for path, leaf in tree_leaves_with_path(child, is_leaf)
    ]


def tree_flatten_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """`tree_leaves_with_path`, and the structure."""
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`tree_map`, with each leaf's path as the first argument."""
    paths = (path for path, _ in tree_leaves_with_path(tree, is_leaf))
    return tree_map(lambda *values: func(next(paths), *values), tree, *rests, is_leaf=is_leaf)


def keystr(kp: KeyPath) -> str:
    """A path as Python would spell it."""
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    """What a path leads to."""
    return functools.reduce(lambda value, step: step.get(value), kp, obj)
