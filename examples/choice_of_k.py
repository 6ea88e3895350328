"""The answer can depend on k: two triangles lie close, and three squares a little further."""

from nearkin import KNeighborsClassifier

points = [(1, 0), (0, -1.5), (-2, 0), (0, 3), (2.5, 2.5), (5, -3)]
shapes = ["triangle", "triangle", "square", "square", "square", "triangle"]

for k in (3, 5):
    model = KNeighborsClassifier(n_neighbors=k).fit(points, shapes)
    print(f"k={k}: the origin is a {model.predict([(0, 0)])[0]}")
