"""A tree as text, and in Graphviz's language."""

import html
from pathlib import Path
from typing import Any

from fastml.tree._captions import Boxes, Reader, check_options


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """Return a tree's rules as indented text.

    Parameters
    ----------
    decision_tree : fitted tree
        The tree to show.
    feature_names, class_names : list of str, default=None
        Names for the columns, and for the classes in the order of `classes_`.
    max_depth : int or None, default=10
        Deeper branches are cut short.
    spacing : int, default=3
        The width of an indent.
    decimals : int, default=2
        The digits after the point.
    show_weights : bool, default=False
        Whether a leaf shows the weight of each class.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier, export_text
    >>> model = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> print(export_text(model, feature_names=["age"]))
    |--- age <= 0.50
    |   |--- class: no
    |--- age >  0.50
    |   |--- class: yes
    """
    check_options(
        max_depth=max_depth, spacing=spacing, decimals=decimals, show_weights=show_weights
    )
    reader = Reader(decision_tree, feature_names, class_names, "feature_{}")
    number, lines = f"{{:.{decimals}f}}".format, []
    conditions: dict[int, tuple[str, str]] = {}

    def write(depth: int, text: str) -> None:
        lines.append(f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {text}\n")

    for node, parent, depth in reader.walk(max_depth):
        if node:
            write(depth - 1, conditions[parent][reader.left[parent] != node])
        if reader.left[node] < 0:
            write(depth, _leaf_text(reader, node, number, show_weights))
        elif max_depth is not None and depth > max_depth:
            write(depth, f"truncated branch of depth {_height(reader, node)}")
        else:
            conditions[node] = reader.conditions(node, number)
    return "".join(lines)


def _leaf_text(reader: Reader, node: int, number: Any, show_weights: bool) -> str:
    values = reader.tree.value[node]
    if not reader.has_classes:
        return f"value: [{', '.join(map(number, values[:, 0]))}]"
    classes = (
        reader.model.classes_ if len(values) > 1 else [reader.class_names or reader.model.classes_]
    )
    text = "class: " + ", ".join(
        str(own[shares.argmax()]) for own, shares in zip(classes, values, strict=True)
    )
    if not show_weights:
        return text
    weights = values * reader.tree.weighted_n_node_samples[node]
    listed = " ".join(f"[{', '.join(map(number, output))}]" for output in weights)
    return f"weights: {listed} {text}"


def _height(reader: Reader, node: int) -> int:
    height, level = 0, [node]
    while level:
        splits = [node for node in level if reader.left[node] > 0]
        height, level = (
            height + 1,
            [side[node] for node in splits for side in (reader.left, reader.right)],
        )
    return height


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
) -> str | None:
    """Describe a tree in the DOT language, which Graphviz draws: `dot -Tpng tree.dot`.

    Parameters
    ----------
    decision_tree : fitted tree
        The tree to show.
    out_file : path or open text file, default=None
        Where to write. By default the text is returned.
    max_depth, feature_names, class_names, label, filled : see `plot_tree`
        What is drawn.
    impurity, node_ids, proportion, rounded, precision : see `plot_tree`
        What the boxes say, and their shape.
    leaves_parallel : bool, default=False
        Whether all leaves lie on the last level.
    rotate : bool, default=False
        Whether the tree grows from left to right.
    special_characters : bool, default=False
        Whether to write labels as HTML, with a sign for "at most".
    fontname : str, default="helvetica"
        The font.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier, export_graphviz
    >>> export_graphviz(DecisionTreeClassifier().fit([[0], [1]], [0, 1])).splitlines()[0]
    'digraph Tree {'
    """
    says: dict[str, Any] = {"label": label, "impurity": impurity, "node_ids": node_ids}
    says |= {"proportion": proportion, "precision": precision}
    check_options(max_depth=max_depth, filled=filled, rounded=rounded, fontname=fontname, **says)
    check_options(
        leaves_parallel=leaves_parallel, rotate=rotate, special_characters=special_characters
    )
    reader = Reader(decision_tree, feature_names, class_names, "x[{}]")
    boxes, font = Boxes(reader, **says), f"fontname={_quoted(fontname)}"
    style = ", ".join(["filled"] * bool(filled) + ["rounded"] * bool(rounded)) or "solid"
    lines = ["digraph Tree {", f'node [shape=box, style="{style}", color="black", {font}] ;']
    lines += [f"edge [{font}] ;", *["rankdir=LR ;"] * bool(rotate)]
    ends = []
    for node, parent, depth in reader.walk(max_depth):
        is_cut = max_depth is not None and depth > max_depth
        text = "(...)" if is_cut else boxes.text(node)
        fill = f', fillcolor="{"#c0c0c0" if is_cut else boxes.color(node)}"' if filled else ""
        lines.append(
            f"{node} [label={_marked_up(text) if special_characters else _quoted(text)}{fill}] ;"
        )
        if node:
            answer = f' [label=" {reader.left[0] == node} "]' if parent == 0 else ""
            lines.append(f"{parent} -> {node}{answer} ;")
        if is_cut or reader.left[node] < 0:
            ends.append(str(node))
    if leaves_parallel:
        lines.append(f"{{rank=same ; {'; '.join(ends)}}} ;")
    source = "\n".join([*lines, "}"])
    if out_file is None:
        return source
    if hasattr(out_file, "write"):
        out_file.write(source)
    else:
        Path(out_file).write_text(source, encoding="utf-8")
    return None


def _quoted(text: str) -> str:
    """Quote text, in which Graphviz would otherwise read escapes and entities."""
    for special, escaped in ("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("&", "&amp;"):
        text = text.replace(special, escaped)
    return f'"{text}"'


def _marked_up(text: str) -> str:
    text = html.escape(text).replace("\\", "\\\\").replace(" &lt;= ", " &le; ")
    return "<" + text.replace("\n", "<br/>") + ">"
