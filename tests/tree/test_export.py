"""Trees as text and pictures."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn import tree as sklearn_tree
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from fastml.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    export_graphviz,
    export_text,
    plot_tree,
)

X, Y = load_iris(return_X_y=True)
NAMES = ["$x_{$", 'a "b"\\N', "<b>&amp;", "plain"]


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
@pytest.mark.parametrize("options", [{}, {"max_depth": 1, "show_weights": True, "spacing": 2}])
def test_the_text_is_scikit_learns(kind, options):
    ours, theirs = (k().fit(X[:, 3:], Y) for k in (kind, getattr(sklearn_tree, kind.__name__)))
    assert export_text(ours, **options) == sklearn_tree.export_text(theirs, **options)


def test_names_stay_text_in_graphviz(tmp_path):
    model = DecisionTreeClassifier().fit(np.eye(4), range(4))
    source = export_graphviz(model, class_names=NAMES, filled=True)
    assert r'class = a \"b\"\\N"' in source
    assert "class = <b>&amp;amp;" in source
    export_graphviz(model, tmp_path / "tree.dot", class_names=NAMES, special_characters=True)
    assert "class = &lt;b&gt;&amp;amp;>" in (tmp_path / "tree.dot").read_text()


def test_boxes_fit_the_axes_without_overlapping_and_names_stay_text():
    model, figure = DecisionTreeClassifier(random_state=0).fit(X, Y), Figure((9, 6))
    ax, canvas = figure.subplots(), FigureCanvasAgg(figure)
    drawn = plot_tree(model, ax=ax, feature_names=NAMES, class_names=NAMES[:3], filled=True)
    canvas.draw()
    boxes = [box.get_bbox_patch().get_window_extent() for box in drawn[: model.tree_.node_count]]
    assert "samples = 150\nvalue = [50, 50, 50]\nclass = $x_{$" in drawn[0].get_text()
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert [box.get_text() for box in plot_tree(model, ax=ax, max_depth=0)][1:3] == ["(...)"] * 2


@pytest.mark.parametrize("show", [export_text, export_graphviz, plot_tree])
def test_bad_arguments_are_named(show):
    with pytest.raises(NotFittedError):
        show(DecisionTreeClassifier())
    model = DecisionTreeClassifier().fit(X, Y)
    with pytest.raises(ValueError, match="feature_names must list 4"):
        show(model, feature_names=["a"])
    with pytest.raises(ValueError, match="max_depth must be"):
        show(model, max_depth=-1)
