"""The scripts under examples/ run, and print the known answers."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
PRINTED = {
    "choice_of_k": ["k=3: the origin is a triangle", "k=5: the origin is a square"],
    "choice_of_p": [
        "p=1: (5, 1) at 4, (4, 4) at 6; nearest (5, 1)",
        "p=2: (5, 1) at 4, (4, 4) at 4.24264; nearest (5, 1)",
        "p=3: (5, 1) at 4, (4, 4) at 3.77976; nearest (4, 4)",
        "p=4: (5, 1) at 4, (4, 4) at 3.56762; nearest (4, 4)",
    ],
    "films": [
        "(5, 89) is romance, at 29.07",
        "(12, 97) is romance, at 32.31",
        "(1, 101) is romance, at 41.05",
        "(108, 5) is action, at 104.40",
        "(24, 67) is romance, by 3 votes to 1",
    ],
    "iris": ["Accuracy on 25 held-out flowers: 1.00", "A sepal of 5.0 by 4.0 cm: setosa"],
    "kd_tree": [
        "(7, 2) cuts x",
        "  (5, 4) cuts y",
        "    (2, 3)",
        "    (4, 7)",
        "  (9, 6) cuts y",
        "    (8, 1)",
        "Nearest to (3, 4.5): (2, 3), at 1.80278, after 4 nodes",
    ],
}


@pytest.mark.parametrize("name", PRINTED)
def test_example_prints_its_known_answer(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == PRINTED[name]
