"""Classify all of Fashion-MNIST and compare with the known accuracies.

Run it as `python -m benchmarks.fashion_accuracy`. The published figures are from table 3 of Xiao,
Rasul and Vollgraf (2017), "Fashion-MNIST: a Novel Image Dataset for Benchmarking Machine Learning
Algorithms".
"""

from time import perf_counter
from typing import Any

from benchmarks import data
from nearkin import KNeighborsClassifier

TRAINING = 60_000
# The settings, the accuracy of an exact search, and the published accuracy.
KNOWN: list[tuple[dict[str, Any], float, float]] = [
    ({"p": 2, "n_neighbors": 1}, 0.8413, 0.839),
    ({"p": 2, "n_neighbors": 5}, 0.8527, 0.849),
    ({"p": 2, "n_neighbors": 5, "ties": "first"}, 0.8533, 0.849),
    ({"p": 1, "n_neighbors": 5, "weights": "distance"}, 0.8625, 0.854),
]


def main() -> None:
    images, labels = data.standardised(data.fashion_pixels(), TRAINING), data.fashion_labels()
    wrong = 0
    print(f"{'settings':<42}accuracy   known  published  seconds")
    for settings, known, published in KNOWN:
        start = perf_counter()
        model = KNeighborsClassifier(**settings).fit(images[:TRAINING], labels[:TRAINING])
        accuracy = model.score(images[TRAINING:], labels[TRAINING:])
        seconds = perf_counter() - start
        label = ", ".join(f"{name}={value}" for name, value in settings.items())
        print(f"{label:<42}{accuracy:8.4f}{known:8.4f}{published:11.3f}{seconds:9.1f}")
        wrong += round(accuracy, 4) != known
    if wrong:
        raise SystemExit(f"{wrong} of the accuracies are not the known ones")


if __name__ == "__main__":
    main()
