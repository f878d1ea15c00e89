"""The words and colours in which a tree's nodes are shown."""

import colorsys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._protocol.ecosystem import is_classifier
from fastml._protocol.parameters import BOOLEAN, NONE, instance, integer, one_of

_MOST_LISTED = 4  # levels or terms on one line of a box
_RULES = {
    "max_depth": integer(0) | NONE,
    "precision": integer(0),
    "decimals": integer(0),
    "spacing": integer(1),
    "fontsize": integer(0) | NONE,
    "fontname": instance("a string", str),
    "label": one_of("all", "root", "none"),
}


def check_options(**options: Any) -> None:
    """Check the options of an export; those without a rule of their own are booleans."""
    for name, value in options.items():
        _RULES.get(name, BOOLEAN).check(name, value)


class Reader:
    """A fitted tree, with the names of its features and classes."""

    def __init__(self, model: Any, feature_names: Any, class_names: Any, nameless: str) -> None:
        if not hasattr(model, "get_n_leaves"):
            raise TypeError(
                f"decision_tree must be a single tree; got {type(model).__name__}. An ensemble's "
                "trees are in its estimators_."
            )
        model.get_n_leaves()  # raises unless it is fitted
        self.model, self.tree, self.has_classes = model, model.tree_, is_classifier(model)
        self.left, self.right = self.tree.children_left.tolist(), self.tree.children_right.tolist()
        self.nameless = nameless
        self.feature_names = _names(feature_names, self.tree.n_features, "feature")
        self.class_names = None
        if self.has_classes and self.tree.n_outputs == 1:
            self.class_names = _names(class_names, self.tree.max_n_classes, "class")

    def walk(self, max_depth: int | None) -> Iterator[tuple[int, int, int]]:
        """Yield each node, its parent and its depth in preorder, to one level below `max_depth`."""
        waiting = [(0, -1, 0)]
        while waiting:
            node, _, depth = visit = waiting.pop()
            yield visit
            if self.left[node] > 0 and (max_depth is None or depth <= max_depth):
                waiting += [(side[node], node, depth + 1) for side in (self.right, self.left)]

    def _feature(self, feature: int) -> str:
        names = self.feature_names
        return self.nameless.format(feature) if names is None else names[feature]

    def conditions(self, node: int, number: Any, gap: str = " ") -> tuple[str, str]:
        """Return what holds left and right of a split. `gap` breaks up long lists."""
        tree, feature = self.tree, self.tree.feature[node]
        bound = number(tree.threshold[node])
        if feature == -1:
            terms = [
                f"{'-' if slope < 0 else '+'} {abs(slope):.3g} * {self._feature(term)}"
                for term, slope in zip(*tree.plane(node), strict=True)
            ]
            name = _wrapped(terms, " ", gap, _MOST_LISTED // 2).removeprefix("+ 1 * ")
            return f"{name} <= {bound}", f"{name} >  {bound}"
        name, categories = self._feature(feature), getattr(self.model, "categories_", None)
        levels = categories and categories[feature]
        if levels and tree.is_categorical[node]:
            listed = [
                str(levels[level]) if level < len(levels) else "missing"
                for level in tree.levels(node)
            ]
            subset = f"{{{_wrapped(listed, ', ', ',' + gap, _MOST_LISTED)}}}"
            sides = f"{name} in {subset}", f"{name} not in {subset}"
            return (sides[1], sides[0]) if tree.missing_go_to_left[node] else sides
        if levels:
            bound = levels[int(min(tree.threshold[node], len(levels) - 1))]
        return f"{name} <= {bound}", f"{name} >  {bound}"


def _wrapped(items: list[str], joint: str, gap: str, per_line: int) -> str:
    return gap.join(joint.join(items[i : i + per_line]) for i in range(0, len(items), per_line))


def _names(names: Any, count: int, kind: str) -> list[str] | None:
    if names is None or names is False:
        return None
    if names is True:
        return [f"y[{place}]" for place in range(count)]
    if isinstance(names, str) or len(names := [str(name) for name in names]) != count:
        raise ValueError(
            f"{kind}_names must list {count} names, one for each {kind}; got {names!r}."
        )
    return names


@dataclass
class Boxes:
    """What the boxes of a diagram say, and their colours."""

    reader: Reader
    label: str
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int

    def __post_init__(self) -> None:
        tree = self.reader.tree
        scale = tree.value[:, 0, 0] if tree.n_outputs == 1 else -tree.impurity
        self._scale = (scale - scale.min()) / (np.ptp(scale) or 1)

    def _number(self, value: float) -> str:
        return str(round(float(value), self.precision))

    def text(self, node: int) -> str:
        """Return a node's lines."""
        reader, tree = self.reader, self.reader.tree
        is_labelled = self.label == "all" or (self.label == "root" and node == 0)

        def line(name: str, value: Any) -> str:
            return f"{name} = {value}" if is_labelled else str(value)

        lines = [f"{'node ' * is_labelled}#{node}"] if self.node_ids else []
        if reader.left[node] > 0:
            lines.append(reader.conditions(node, self._number, "\n")[0])
        if self.impurity:
            lines.append(line(reader.model.criterion, self._number(tree.impurity[node])))
        size = tree.n_node_samples[node]
        share = f"{100 * size / tree.n_node_samples[0]:.1f}%"
        lines += [
            line("samples", share if self.proportion else size),
            line("value", self._value(node)),
        ]
        if reader.class_names is not None:
            lines.append(line("class", reader.class_names[tree.value[node, 0].argmax()]))
        return "\n".join(lines)

    def _value(self, node: int) -> str:
        tree = self.reader.tree
        if not self.reader.has_classes:
            means = [self._number(mean) for mean in tree.value[node, :, 0]]
            return means[0] if len(means) == 1 else f"[{', '.join(means)}]"
        values = tree.value[node] * (1 if self.proportion else tree.weighted_n_node_samples[node])
        is_whole = not self.proportion and abs(values - np.rint(values)).max() <= 1e-6
        outputs = [
            [f"{value:.0f}" if is_whole else self._number(value) for value in output[:width]]
            for output, width in zip(values.tolist(), tree.n_classes, strict=True)
        ]
        return "\n".join("[" + _wrapped(output, ", ", ",\n", 10) + "]" for output in outputs)

    def color(self, node: int) -> str:
        """Return the hue of a node's class, paler the closer the runner-up, or of its value."""
        tree = self.reader.tree
        turn, strength = 0.0, self._scale[node]
        if self.reader.has_classes and tree.n_outputs == 1:
            shares = tree.value[node, 0]
            second, first = sorted([0, *shares.tolist()])[-2:]
            turn, strength = shares.argmax() / len(shares), (first - second) / (1 - second)
        full = colorsys.hsv_to_rgb((0.07 + turn) % 1, 0.65, 0.95)
        return "#" + "".join(f"{round(255 * (1 - strength * (1 - part))):02x}" for part in full)
