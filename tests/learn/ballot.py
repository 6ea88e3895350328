"""Votes worked out row by row from their definition, with nothing from the product."""

import math

import numpy as np

from tests.oracle import Oracle

TIE = 1e-12


def row_weights(distances, k, weights="uniform", ties="fair", sample_weight=None):
    """Each row's vote, and the part of a place that it holds."""
    votes = np.ones(len(distances)) if sample_weight is None else np.asarray(sample_weight, float)
    are_counts = all(vote.is_integer() for vote in votes) and votes[votes > 0].mean() <= 10
    places = votes if are_counts else 1.0 * (votes > 0)
    order = np.argsort(distances, kind="stable")
    k_reached = min(k, places.sum())
    last = order[np.argmax(places[order].cumsum() >= k_reached - 1e-9)]
    kth = distances[last]
    if ties == "fair":
        tied, inside = abs(distances - kth) <= TIE * kth, distances < kth * (1 - TIE)
    else:
        rank = np.argsort(order)
        tied, inside = rank == rank[last], rank < rank[last]
    share = inside + tied * (k_reached - places[inside].sum()) / places[tied].sum()
    share *= places > 0

    zero = (distances == 0) & (share > 0)
    reach = distances / (kth * (k + 1) / k) if kth else 0 * distances
    if weights in ("distance", "inverse_square"):
        power = 1 if weights == "distance" else 2
        falloff = zero if zero.any() else np.where(distances > 0, distances, 1) ** -power
    else:
        falloff = {"uniform": 1, "triangular": 1 - reach, "gaussian": np.exp(-2 * reach**2)}[
            weights
        ]
    return share * votes * falloff, share * places * (falloff != 0)


def distances_to(points, query, p=2):
    return np.asarray(Oracle(points, "minkowski", p).distances(query), float)


def classify(distances, labels, k, weights="uniform", ties="fair", sample_weight=None):
    """The winning label, and each label's share."""
    votes, places = row_weights(distances, k, weights, ties, sample_weight)
    sizes = np.ones(len(labels)) if sample_weight is None else sample_weight
    shares = {c: votes[labels == c].sum() / votes.sum() for c in np.unique(labels[votes > 0])}
    rivals = [c for c in shares if math.isclose(shares[c], max(shares.values()), rel_tol=TIE)]
    if ties == "fair":
        lengths = {c: (places * distances)[labels == c].sum() for c in rivals}
        rivals = [c for c in rivals if lengths[c] <= min(lengths.values()) * (1 + TIE)]
        rivals.sort(key=lambda c: -sizes[labels == c].sum())
    return rivals[0], shares


def regress(distances, values, k, weights="uniform", ties="fair", sample_weight=None):
    """The mean and the spread."""
    votes, _ = row_weights(distances, k, weights, ties, sample_weight)
    mean = np.average(values, weights=votes)
    return mean, math.sqrt(np.average((values - mean) ** 2, weights=votes))
