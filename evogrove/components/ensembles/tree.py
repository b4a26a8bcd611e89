"""Vote trees as immutable values, and their JSON form.

A leaf is a `Member`: one estimator with its preprocessing. An inner node is a `Vote` over its
children. Trees are hashable, so they serve as the keys of caches.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from evogrove.components.persistence.formats import Format, check_depth
from evogrove.components.tables.expressions import Expression, deserialise, serialise

FORMAT = Format("evogrove.vote-tree", 3)


VoteKind = Literal["hard", "soft"]


class Step(NamedTuple):
    """An estimator (by import path) or a feature processor (by name), with sorted parameters."""

    name: str
    params: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, name: str, params: dict[str, Any]) -> "Step":
        return cls(name, tuple(sorted(params.items())))

    def get(self, parameter: str, default: Any = None) -> Any:
        return dict(self.params).get(parameter, default)

    def having(self, **params: Any) -> "Step":
        """Return a copy with these parameters set."""
        return Step.of(self.name, dict(self.params) | params)

    @property
    def title(self) -> str:
        """The short name, such as "RandomForest"."""
        return self.name.rpartition(".")[2].removesuffix("Classifier").removesuffix("Regressor")

    def settings(self) -> list[str]:
        """Format each parameter as "name=value"."""
        return [
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in self.params
        ]

    def __str__(self) -> str:
        return f"{self.title}({', '.join(self.settings())})"


class Member(NamedTuple):
    """A classifier, or a regressor, with its preprocessing: what the thesis calls a stump.

    It sees its evolved `features` beside the table's own. `members/timing.py` describes its `time`.
    """

    classifier: Step
    scaler: str | None = None
    processor: Step | None = None
    impute: str = "median"
    features: tuple[Expression, ...] = ()
    time: Step | None = None

    @property
    def features_text(self) -> str:
        count = len(self.features)
        return f"{count} evolved feature{'s' if count > 1 else ''}" if count else ""

    @property
    def time_text(self) -> str:
        if not self.time:
            return ""
        takes = {"nothing": "no time", "calendar": "calendar", "trend": "calendar and trend"}
        half_life = self.time.get("half_life")
        return takes[self.time.name] + (f", half-life {half_life:.0%}" if half_life else "")

    def __str__(self) -> str:
        steps = (self.time_text, self.features_text, self.scaler, self.processor, self.classifier)
        return " > ".join(str(step) for step in steps if step)

    def __repr__(self) -> str:
        """Seeds are hashes of this text, so it names the later fields only if they are set."""
        return f"Member({', '.join(f'{k}={v!r}' for k, v in _fields_in_use(self).items())})"


def _fields_in_use(member: Member) -> dict[str, Any]:
    return {k: v for k, v in member._asdict().items() if v or k not in ("features", "time")}


class Vote(NamedTuple):
    """A hard or soft vote over members and other votes.

    A hard vote takes its children's commonest label, or the median of their numbers. A soft vote
    averages their probabilities or numbers, by `weights` (default: equal).

    Only soft votes stored in ensemble format 1 have a `balance`. It favours rare classes, by
    dividing the average by the class frequencies to that power.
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
        noun = "member" if count == 1 else "members"
        return f"{self.kind} vote of {count} {noun}"


Tree = Member | Vote


def leaves(tree: Tree) -> Iterator[Member]:
    if isinstance(tree, Member):
        yield tree
    else:
        for child in tree.children:
            yield from leaves(child)


def members(tree: Tree) -> list[Member]:
    """Return the distinct members, from left to right."""
    return list(dict.fromkeys(leaves(tree)))


def evolved_features(tree: Tree) -> list[Expression]:
    """Return the distinct evolved features of all members."""
    return list(dict.fromkeys(feature for member in leaves(tree) for feature in member.features))


def size(tree: Tree) -> int:
    """Count the votes and leaves."""
    return 1 if isinstance(tree, Member) else 1 + sum(map(size, tree.children))


def height(tree: Tree) -> int:
    return 0 if isinstance(tree, Member) else 1 + max(map(height, tree.children))


def influence(tree: Tree) -> dict[Member, float]:
    """Return each member's share of the whole vote: the product of the weights above it."""
    if isinstance(tree, Member):
        return {tree: 1.0}
    shares: dict[Member, float] = {}
    total = sum(tree.child_weights)
    for child, weight in zip(tree.children, tree.child_weights, strict=True):
        for member, share in influence(child).items():
            shares[member] = shares.get(member, 0.0) + share * weight / total
    return shares


def by_influence(tree: Tree | None) -> list[Member]:
    """Return the members from the largest share of the vote to the smallest."""
    shares = influence(tree) if tree else {}
    return sorted(shares, key=lambda member: -shares[member])


def is_mean(tree: Tree) -> bool:
    """Tell whether a tree is just the weighted mean of its members, by their `influence`."""
    if isinstance(tree, Member):
        return True
    return tree.kind == "soft" and not tree.balance and all(map(is_mean, tree.children))


def prune(tree: Tree) -> Tree:
    """Replace each hard vote in which one child has the majority by that child.

    This never changes a label, but it changes vote shares. A soft vote averages those shares, so
    nothing below one is pruned.
    """
    if isinstance(tree, Member) or tree.kind == "soft":
        return tree
    children = tuple(map(prune, tree.children))
    for child in children:
        if 2 * children.count(child) > len(children):
            return child
    return tree._replace(children=children)


def without(tree: Tree, absent: Collection[Member]) -> Tree | None:
    """Remove the `absent` members from the tree. Return None if no member is left."""
    if isinstance(tree, Member):
        return None if tree in absent else tree
    pairs = zip(
        (without(child, absent) for child in tree.children), tree.child_weights, strict=True
    )
    kept = [(child, weight) for child, weight in pairs if child is not None]
    if not kept:
        return None
    if tree.kind == "hard" and len(kept) < 3:  # the left one of two voters wins every tie
        return kept[0][0]
    children, weights = zip(*kept, strict=True)
    return tree._replace(children=children, weights=weights if tree.weights else ())


def renamed(tree: Tree, replacements: Mapping[Member, Member]) -> Tree:
    """Return the tree with some of its members replaced."""
    if isinstance(tree, Member):
        return replacements.get(tree, tree)
    return tree._replace(children=tuple(renamed(child, replacements) for child in tree.children))


def to_json(tree: Tree) -> str:
    return FORMAT.dumps(root=to_dict(tree))


def from_json(text: str) -> Tree:
    with FORMAT.reading(text) as document:
        return from_dict(document["root"])


def to_dict(tree: Tree) -> dict[str, Any]:
    if isinstance(tree, Member):
        return {
            field: serialise(value) if field == "features" else _to_json_value(value)
            for field, value in _fields_in_use(tree).items()
        }
    return {
        "vote": tree.kind,
        "weights": list(tree.weights),
        "balance": tree.balance,
        "children": [to_dict(child) for child in tree.children],
    }


def from_dict(node: dict[str, Any], depth: int = 0) -> Tree:
    check_depth(depth)
    if "vote" not in node:
        steps = {key: _from_json_value(value) for key, value in node.items() if key != "features"}
        return Member(**steps, features=deserialise(node.get("features", [])))
    children = tuple(from_dict(child, depth + 1) for child in node["children"])
    if (
        node["vote"] not in ("hard", "soft")
        or not children
        or len(node["weights"]) not in (0, len(children))
    ):
        raise ValueError("a vote needs a kind, children and a weight for each or none")
    return Vote(node["vote"], children, tuple(node["weights"]), node["balance"])


def _to_json_value(value: Any) -> Any:
    if isinstance(value, Step):
        return {
            "name": value.name,
            "params": {key: _to_json_value(item) for key, item in value.params},
        }
    return [_to_json_value(item) for item in value] if isinstance(value, tuple) else value


def _from_json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return Step.of(
            value["name"], {key: _from_json_value(item) for key, item in value["params"].items()}
        )
    return tuple(map(_from_json_value, value)) if isinstance(value, list) else value
