"""Which point is nearest can depend on the p of the Minkowski distance."""

import nearkin

start, points = (1, 1), [(5, 1), (4, 4)]

for p in (1, 2, 3, 4):
    along, across = (nearkin.distance(start, point, p=p) for point in points)
    row = nearkin.Index(points, p=p).query(start, k=1).indices[0, 0]
    print(f"p={p}: {points[0]} at {along:g}, {points[1]} at {across:g}; nearest {points[row]}")
