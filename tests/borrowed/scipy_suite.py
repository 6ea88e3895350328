"""SciPy's test_kdtree, with nearkin.spatial.KDTree for both of SciPy's trees."""

from tests.borrowed import Suite

NODES = "reads SciPy's nodes"
EXPECTED = {
    "test_kdtree_comparisons": NODES,
    "test_ckdtree_view": NODES,
    "test_kdtree_tree_access": NODES,
    "test_multithreaded_tree_access": NODES,
    "test_kdtree_duplicated_inputs[*]": NODES,
    "test_immutable[*]": "wants `size`, `tree` and `indices`, which describe SciPy's nodes",
    "test_kdtree_weights[*]": "calls SciPy's private _build_weights",
    "test_kdtree_attributes": "wants the caller's array kept, where later changes corrupt answers",
    "test_kdtree_box_upper_bounds[*]": "wants points outside the box refused; we wrap them",
    "test_query_pairs_eps[*]": "wants eps to admit pairs beyond the radius; we stay exact",
    "test_ckdtree_parallel[*]": "wants an error when os.cpu_count() is None; we ask for affinity",
    "Test_vectorization_cKDTree::test_single_query": "wants an int; KDTree's own test, an np.intp",
}


def swap():
    import scipy.spatial

    from nearkin.spatial import KDTree

    # The tests name their cases after the two classes, so those names must differ.
    scipy.spatial.KDTree, scipy.spatial.cKDTree = KDTree, type("cKDTree", (KDTree,), {})
    scipy.spatial.cKDTree.__module__ = "scipy.spatial"  # Where pickle will look for it.


SUITE = Suite(
    "scipy.spatial.tests",
    swap,
    {f"test_kdtree.py::{name}": reason for name, reason in EXPECTED.items()},
    limit=0.08,
)
