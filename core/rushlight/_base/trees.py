"""Trees: values in nested tuples, lists, dictionaries, and whatever other containers have been registered."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rushlight._base.size import Size

IsLeaf = Callable[[Any], bool] | None


class NodeDef(NamedTuple):
    """How a kind of container is taken apart into its children and a context, and put together again."""

    type: Any
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Any]]
    unflatten_fn: Callable[[Any, Any], Any]
    flatten_with_keys_fn: Callable[[Any], tuple[Iterable[tuple[Any, Any]], Any]] | None = None


def _sequence(kind: Any) -> NodeDef:
    return NodeDef(kind, lambda items: (list(items), None), lambda items, _: kind(items))


def _mapping(kind: Any) -> NodeDef:
    return NodeDef(
        kind, lambda table: (list(table.values()), list(table)), lambda items, keys: kind(zip(keys, items, strict=True))
    )


NODES: dict[Any, NodeDef] = {
    each.type: each
    for each in (
        *map(_sequence, (tuple, list)),
        *map(_mapping, (dict, OrderedDict)),
        NodeDef(namedtuple, lambda items: (list(items), type(items)), lambda items, kind: kind(*items)),
        NodeDef(
            Size,
            lambda sizes: (list(sizes), None),
            lambda items, _: Size(items) if all(type(each) is int for each in items) else tuple(items),
        ),
        NodeDef(deque, lambda items: (list(items), items.maxlen), deque),
        NodeDef(
            defaultdict,
            lambda table: (list(table.values()), [table.default_factory, list(table)]),
            lambda items, context: defaultdict(context[0], zip(context[1], items, strict=True)),
        ),
    )
}
"""By exact class. Every named tuple counts as a `namedtuple`."""


def register_sequence(kind: type) -> None:
    """Make a node of a class that is built from one iterable."""
    NODES[kind] = _sequence(kind)


def node_type(value: object) -> Any:
    """The key that a value would have in `NODES`."""
    kind = type(value)
    return namedtuple if isinstance(value, tuple) and kind not in NODES and hasattr(kind, "_fields") else kind


class TreeSpec:
    """A tree without its leaves. That of a leaf has no `type`."""

    def __init__(self, type: Any, context: Any, children_specs: Sequence[TreeSpec]) -> None:
        self.type, self.context, self.children_specs = type, context, list(children_specs)
        self.num_leaves: int = 1 if type is None else sum([each.num_leaves for each in self.children_specs])

    @property
    def num_children(self) -> int:
        """How many branches the root has."""
        return len(self.children_specs)

    @property
    def num_nodes(self) -> int:
        """How many nodes and leaves there are."""
        return 1 + sum(each.num_nodes for each in self.children_specs)

    def is_leaf(self) -> bool:
        """Whether the tree is a single leaf."""
        return self.type is None

    def children(self) -> list[TreeSpec]:
        """The branches of the root."""
        return list(self.children_specs)

    def child(self, index: int) -> TreeSpec:
        """One branch of the root."""
        return self.children_specs[index]

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        """The tree with these leaves."""
        if len(supply := list(leaves)) != self.num_leaves:
            raise ValueError(f"`leaves` has length {len(supply)}, but the tree {self} has {self.num_leaves} leaves")
        return self._filled(iter(supply))

    def _filled(self, supply: Iterator[Any]) -> Any:
        if self.type is None:
            return next(supply)
        return NODES[self.type].unflatten_fn([each._filled(supply) for each in self.children_specs], self.context)

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """Whatever a tree that starts like this one has in the place of each leaf. A dictionary may be in any order."""
        if self.type is None:
            return [tree]
        kind = node_type(tree)
        if self.type in (dict, OrderedDict) and isinstance(tree, dict) and tree.keys() == set(self.context):
            children, context = [tree[key] for key in self.context], self.context
        elif kind is self.type:
            found, context = NODES[kind].flatten_fn(tree)
            children = list(found)
        else:
            raise ValueError(f"Node type mismatch; expected {self.type!r}, but got {kind!r}.")
        if len(children) != self.num_children or context != self.context:
            raise ValueError(f"Node mismatch; expected the structure {self}, but got {flatten(tree)[1]}.")
        return [
            part
            for spec, child in zip(self.children_specs, children, strict=True)
            for part in spec.flatten_up_to(child)
        ]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.type, *self.children_specs))

    def __repr__(self) -> str:
        return "*" if self.type is None else f"TreeSpec({self.type.__name__}, {self.context}, {self.children_specs})"


class LeafSpec(TreeSpec):
    """The structure of a single leaf."""

    def __init__(self) -> None:
        super().__init__(None, None, ())


_LEAF = LeafSpec()


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves, depth first, and the structure."""
    found: list[Any] = []
    return found, _walk(tree, is_leaf, found)


def _walk(value: Any, is_leaf: IsLeaf, found: list[Any]) -> TreeSpec:
    if (node := NODES.get(node_type(value))) is None or (is_leaf and is_leaf(value)):
        found.append(value)
        return _LEAF
    children, context = node.flatten_fn(value)
    return TreeSpec(node.type, context, [_walk(each, is_leaf, found) for each in children])


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves, depth first."""
    if (node := NODES.get(node_type(tree))) is None or (is_leaf and is_leaf(tree)):
        return [tree]
    return [leaf for child in node.flatten_fn(tree)[0] for leaf in leaves(child, is_leaf)]


def mapped(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: IsLeaf = None) -> Any:
    """A tree of the function's results on each leaf, and on whatever the other trees have in its place."""
    found, structure = flatten(tree, is_leaf)
    return structure.unflatten(list(map(func, found, *map(structure.flatten_up_to, rests))))


def mapped_over(kind: Any, func: Callable[[Any], Any], tree: Any) -> Any:
    """`mapped`, which leaves alone whatever is no instance of a class."""
    if (node := NODES.get(node_type(tree))) is None:
        return func(tree) if isinstance(tree, kind) else tree
    children, context = node.flatten_fn(tree)
    return node.unflatten_fn([mapped_over(kind, func, each) for each in children], context)


def broadcast(prefix: Any, structure: TreeSpec) -> list[Any]:
    """A value for each leaf of a structure, from a tree in which one leaf may stand for a whole branch."""
    values, start = flatten(prefix)
    if start.is_leaf():
        return values * structure.num_leaves
    branches = start.flatten_up_to(structure.unflatten([None] * structure.num_leaves))
    return [value for value, branch in zip(values, branches, strict=True) for _ in leaves(branch)]
