"""Vote trees as immutable values, and their JSON form."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from evogrove.components.persistence.formats import Format, check_depth

FORMAT = Format("evogrove.vote-tree", 1)


VoteKind = Literal["hard", "soft"]


class Step(NamedTuple):
    """A classifier (by import path) or a feature processor (by name), with sorted parameters."""

    name: str
    params: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, name: str, params: dict[str, Any]) -> "Step":
        return cls(name, tuple(sorted(params.items())))

    def get(self, parameter: str, default: Any = None) -> Any:
        return dict(self.params).get(parameter, default)

    def having(self, **params: Any) -> "Step":
        return Step.of(self.name, dict(self.params) | params)

    @property
    def title(self) -> str:
        return self.name.rpartition(".")[2].removesuffix("Classifier").removesuffix("Regressor")

    def settings(self) -> list[str]:
        return [
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in self.params
        ]

    def __str__(self) -> str:
        return f"{self.title}({', '.join(self.settings())})"


class Member(NamedTuple):
    """A classifier, or a regressor, with its preprocessing: what the thesis calls a stump."""

    classifier: Step
    scaler: str | None = None
    processor: Step | None = None
    impute: str = "median"

    def __str__(self) -> str:
        return " > ".join(
            str(part) for part in (self.scaler, self.processor, self.classifier) if part
        )


class Vote(NamedTuple):
    """A hard vote counts its children's labels; a soft one averages their probabilities.
    Of numbers they take the median and the mean.

    Only soft votes have `weights` (default: equal). Those of ensemble format 1 may also have a
    `balance`: the average is divided by the class shares to that power. No search sets it.
    """

    kind: VoteKind
    children: tuple["Member | Vote", ...]
    weights: tuple[int, ...] = ()
    balance: float = 0.0

    @property
    def child_weights(self) -> tuple[int, ...]:
        return self.weights or (1,) * len(self.children)

    def __str__(self) -> str:
        count = len(members(self))
        return f"{self.kind} vote of {count} member{'s' * (count != 1)}"


Tree = Member | Vote


def leaves(tree: Tree) -> Iterator[Member]:
    if isinstance(tree, Member):
        yield tree
    else:
        for child in tree.children:
            yield from leaves(child)


def members(tree: Tree) -> list[Member]:
    """The distinct members, from left to right."""
    return list(dict.fromkeys(leaves(tree)))


def size(tree: Tree) -> int:
    """The number of votes and leaves."""
    return 1 if isinstance(tree, Member) else 1 + sum(map(size, tree.children))


def height(tree: Tree) -> int:
    return 0 if isinstance(tree, Member) else 1 + max(map(height, tree.children))


def influence(tree: Tree) -> dict[Member, float]:
    """Each member's share of the vote, if every vote passes its own on by weight."""
    if isinstance(tree, Member):
        return {tree: 1.0}
    shares: dict[Member, float] = {}
    total = sum(tree.child_weights)
    for child, weight in zip(tree.children, tree.child_weights, strict=True):
        for member, share in influence(child).items():
            shares[member] = shares.get(member, 0.0) + share * weight / total
    return shares


def prune(tree: Tree) -> Tree:
    """Replace each hard vote in which one child has the majority by that child.

    Labels never change. Below a soft vote nothing is pruned, since it reads vote shares.
    """
    if isinstance(tree, Member) or tree.kind == "soft":
        return tree
    children = tuple(map(prune, tree.children))
    for child in children:
        if 2 * children.count(child) > len(children):
            return child
    return tree._replace(children=children)


def without(tree: Tree, lost: Collection[Member]) -> Tree | None:
    """The tree as it votes when some members are absent; None if all are."""
    if isinstance(tree, Member):
        return None if tree in lost else tree
    pairs = zip((without(child, lost) for child in tree.children), tree.child_weights, strict=True)
    kept = [(child, weight) for child, weight in pairs if child is not None]
    if not kept:
        return None
    if tree.kind == "hard" and len(kept) < 3:  # the left one of two always wins
        return kept[0][0]
    children, weights = zip(*kept, strict=True)
    return tree._replace(children=children, weights=weights if tree.weights else ())


def renamed(tree: Tree, names: Mapping[Member, Member]) -> Tree:
    if isinstance(tree, Member):
        return names.get(tree, tree)
    return tree._replace(children=tuple(renamed(child, names) for child in tree.children))


def to_json(tree: Tree) -> str:
    return FORMAT.dumps(root=to_dict(tree))


def from_json(text: str) -> Tree:
    with FORMAT.reading(text) as document:
        return from_dict(document["root"])


def to_dict(tree: Tree) -> dict[str, Any]:
    if isinstance(tree, Member):
        return {field: _plain(value) for field, value in tree._asdict().items()}
    return {
        "vote": tree.kind,
        "weights": list(tree.weights),
        "balance": tree.balance,
        "children": [to_dict(child) for child in tree.children],
    }


def from_dict(node: dict[str, Any], depth: int = 0) -> Tree:
    check_depth(depth)
    if "vote" not in node:
        return Member(**{field: _frozen(value) for field, value in node.items()})
    children = tuple(from_dict(child, depth + 1) for child in node["children"])
    if (
        node["vote"] not in ("hard", "soft")
        or not children
        or len(node["weights"]) not in (0, len(children))
    ):
        raise ValueError("a vote needs a kind, children and a weight for each or none")
    return Vote(node["vote"], children, tuple(node["weights"]), node["balance"])


def _plain(value: Any) -> Any:
    if isinstance(value, Step):
        return {"name": value.name, "params": {key: _plain(item) for key, item in value.params}}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return Step.of(value["name"], {key: _frozen(item) for key, item in value["params"].items()})
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
