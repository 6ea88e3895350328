"""The kd-tree of the textbooks: a median at every node, and the axes taken in turn."""

import nearkin

points = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]
tree = nearkin.Index(points, algorithm="kd_tree", split="cycle", leaf_size=1)

for node in tree.preorder():
    cut = "" if node.axis is None else f" cuts {'xy'[node.axis]}"
    print(f"{'  ' * node.depth}{points[node.indices[0]]}{cut}")

found = tree.nearest((3, 4.5))
print(
    f"Nearest to (3, 4.5): {points[found.index]}, "
    f"at {found.distance:.5f}, after {found.nodes_visited} nodes"
)
