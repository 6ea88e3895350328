"""Voting and tuning, for every face of the library.

`Voters` holds the training points and finds who has a say on each query: a `Poll`. A target,
`Labels` or `Values`, holds what the rows say and turns a poll into predictions.
"""

from nearkin.learn.poll import WEIGHTINGS, Poll, Weights
from nearkin.learn.searches import Search
from nearkin.learn.targets import Labels, Target, Values, score_grid
from nearkin.learn.voters import Outgrown, Voters

__all__ = [
    "WEIGHTINGS",
    "Labels",
    "Outgrown",
    "Poll",
    "Search",
    "Target",
    "Values",
    "Voters",
    "Weights",
    "score_grid",
]
