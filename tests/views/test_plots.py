"""What the pictures hold, read back from their axes."""

import io
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.collections import LineCollection

import nearkin
from nearkin.views import plots
from tests.tables.conftest import EXAMPLES


@pytest.fixture
def ax():
    return plots.new_axes()


def segments(ax):
    lines = [item for item in ax.collections if isinstance(item, LineCollection)]
    return [[segment.tolist() for segment in item.get_segments()] for item in lines]


def test_a_query_is_tied_to_its_neighbours_over_the_predicted_regions(ax):
    model = nearkin.fit(EXAMPLES / "films.csv", "genre", k=4, scale="none")
    nearkin.plot_classes(model, {"fights": 24, "kisses": 67}, ax=ax)
    assert segments(ax) == [[[[24, 67], end] for end in ([5, 89], [12, 97], [1, 101], [108, 5])]]
    regions = ax.images[0].get_array()
    assert model.classes[[regions[-1, 0], regions[0, -1]]].tolist() == ["romance", "action"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("fights", "kisses")


@pytest.mark.parametrize("target", ["species", "body_mass_g"])
def test_more_than_two_columns_are_labelled_as_projected(ax, target):
    nearkin.plot_classes(nearkin.fit(EXAMPLES / "penguins.csv", target, k=5), ax=ax)
    assert "projected from 7 columns" in ax.get_title("left")
    assert len(np.unique(ax.images[0].get_array())) >= 3


def test_scores_are_those_of_leaving_each_row_out(ax):
    nearkin.plot_scores(nearkin.fit(EXAMPLES / "films.csv", "genre", k=3), ax=ax)
    # With five neighbours, a film's own genre is outvoted.
    assert ax.lines[0].get_xydata().tolist() == [[1, 1], [2, 1], [3, 1], [4, 1], [5, 0]]


def test_the_textbook_tree(ax):
    points = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]
    nearkin.plot_tree(nearkin.Index(points, split="cycle", leaf_size=1), (3, 4.5), ax=ax)
    (left, right), (low, high) = ax.get_xlim(), ax.get_ylim()
    skipped, visited = segments(ax)
    assert visited == [[[7, low], [7, high]], [[left, 4], [7, 4]]]
    assert skipped == [[[7, 6], [right, 6]]]
    assert "4 of 6 nodes" in ax.get_title("left")


def test_labels_are_drawn_as_they_are_written(ax):
    labels = [r"$\frac$", "_hidden", "<b>&"]
    table = {"$a$": [0.5, 1.5, 2.5], "b\x07": [1.5, 0.5, 2.5], "y": labels}
    nearkin.plot_classes(nearkin.fit(table, "y", k=1), ax=ax)
    plots.write_picture(ax, svg := io.BytesIO(), "svg")
    assert {*labels, "$a$", r"b\x07"} <= set(ElementTree.fromstring(svg.getvalue()).itertext())


def test_no_class_is_drawn_over_all_the_others(ax):
    table = {"x": np.arange(40) / 7, "z": np.arange(40) % 3, "y": ["a", "b"] * 20}
    nearkin.plot_classes(nearkin.fit(table, "y", k=1), ax=ax)
    (dots,) = ax.collections
    assert np.count_nonzero(np.diff(dots.get_array())) > 5


@pytest.mark.filterwarnings("error")
def test_an_svg_needs_no_font_for_its_text(ax):
    nearkin.plot_classes(nearkin.fit({"x": [0.5, 1.5], "y": ["猫", "犬"]}, "y", k=1), ax=ax)
    plots.write_picture(ax, svg := io.BytesIO(), "svg")
    assert "猫" in svg.getvalue().decode()
