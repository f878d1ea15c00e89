"""Drawing a tree with Matplotlib."""

from typing import Any

import numpy as np

from fastml.tree._captions import Boxes, Reader, check_options

_TRIAL_SIZE = 10  # of the font at which boxes are measured
_LARGEST_SIZE = 14


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 3,
    ax: Any = None,
    fontsize: int | None = None,
) -> list[Any]:
    """Draw a tree, and return the annotations. Rows for which a box's test is true go left.

    Parameters
    ----------
    decision_tree : fitted tree
        The tree to show.
    max_depth : int, default=None
        Deeper branches are cut short.
    feature_names : list of str, default=None
        Names for the columns.
    class_names : list of str or True, default=None
        Names for the classes, in the order of `classes_`. Each box then names its likeliest.
    label : {"all", "root", "none"}, default="all"
        Which boxes say what their numbers are.
    filled : bool, default=False
        Whether to colour boxes by their class and its lead, or by their value.
    impurity, node_ids : bool, default=True and False
        Whether boxes show their impurity, and their node's number.
    proportion : bool, default=False
        Whether to show shares in place of counts and weights.
    rounded : bool, default=False
        Whether boxes have round corners.
    precision : int, default=3
        The digits after the point.
    ax : matplotlib Axes, default=None
        Where to draw; the current axes by default. They are cleared.
    fontsize : int, default=None
        By default, as large as fits.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from fastml.tree import DecisionTreeClassifier, plot_tree
    >>> model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    >>> plot_tree(model, ax=Figure().subplots())[0].get_text().splitlines()[0]
    'x[0] <= 0.5'
    """
    check_options(
        max_depth=max_depth, label=label, filled=filled, impurity=impurity, node_ids=node_ids
    )
    check_options(proportion=proportion, rounded=rounded, precision=precision, fontsize=fontsize)
    reader = Reader(decision_tree, feature_names, class_names, "x[{}]")
    boxes = Boxes(reader, label, impurity, node_ids, proportion, precision)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    ax.clear()
    ax.set_axis_off()

    visits = list(reader.walk(max_depth))
    plain = {"xycoords": "axes fraction", "ha": "center", "va": "center", "parse_math": False}
    plain |= {"usetex": False, "fontsize": fontsize or _TRIAL_SIZE}
    drawn = {}
    for node, _, depth in visits:
        is_cut = max_depth is not None and depth > max_depth
        color = ("#c0c0c0" if is_cut else boxes.color(node)) if filled else ax.get_facecolor()
        frame = {"boxstyle": "round" if rounded else "square", "facecolor": color, "linewidth": 0.6}
        text = "(...)" if is_cut else boxes.text(node)
        drawn[node] = ax.annotate(text, (0.5, 0.5), bbox=frame, **plain)

    em = plain["fontsize"] * ax.figure.dpi / 72
    sizes = {node: box.get_window_extent().size + 1.4 * em for node, box in drawn.items()}
    centers, width = _lay_out(visits, {node: size[0] for node, size in sizes.items()})
    n_levels = 1 + max(depth for _, _, depth in visits)
    height = n_levels * (max(size[1] for size in sizes.values()) + em)
    room = ax.get_window_extent()
    fitting = min(
        _TRIAL_SIZE * room.width / width, _TRIAL_SIZE * room.height / height, _LARGEST_SIZE
    )
    for node, _, depth in visits:
        box = drawn[node]
        box.xy = box.xyann = centers[node] / width, 1 - (depth + 0.5) / n_levels
        box.set_fontsize(fontsize or fitting)
    answers, edges = [], [np.empty((0, 2))]
    for node, parent, _ in visits[1:]:
        ends = np.array([drawn[parent].xy, drawn[node].xy])
        edges += [ends, np.full((1, 2), np.nan)]  # one broken line is quicker than many
        if parent == 0:
            is_left = reader.left[0] == node
            style = plain | {"fontsize": fontsize or fitting, "ha": "right" if is_left else "left"}
            answers.append(
                ax.annotate("True   " if is_left else "   False", ends.mean(axis=0), **style)
            )
    ax.plot(*np.vstack(edges).T, transform=ax.transAxes, color="gray", linewidth=0.8, zorder=1)
    return [*drawn.values(), *answers]


def _lay_out(
    visits: list[tuple[int, int, int]], widths: dict[int, float]
) -> tuple[dict[int, float], float]:
    """Return each box's centre and the whole width. Siblings are as close as they can be."""
    children: dict[int, list[int]] = {node: [] for node in widths}
    for node, parent, _ in visits[1:]:
        children[parent].append(node)
    outlines: dict[int, np.ndarray] = {}  # a subtree's left and right edge on each level
    centers: dict[int, float] = {}
    for node, _, _ in reversed(visits):
        below = np.empty((0, 2))
        if children[node]:
            left, right = (outlines.pop(child) for child in children[node])
            shared = min(len(left), len(right))
            half = (left[:shared, 1] - right[:shared, 0]).max() / 2
            centers.update(zip(children[node], (-half, half), strict=True))
            left, right = left - half, right + half
            both = np.column_stack([left[:shared, 0], right[:shared, 1]])
            below = np.vstack([both, left[shared:], right[shared:]])
        outlines[node] = np.vstack([[-widths[node] / 2, widths[node] / 2], below])
    centers[0] = -outlines[0].min()
    for node, parent, _ in visits[1:]:
        centers[node] += centers[parent]
    return centers, float(np.ptp(outlines[0]))
