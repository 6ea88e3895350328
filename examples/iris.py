"""Tell two irises apart by the length and width of their sepals."""

from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from nearkin import KNeighborsClassifier

iris = load_iris()
sepals, species = iris.data[:100, :2], iris.target_names[iris.target[:100]]
train, test, known, truth = train_test_split(sepals, species, test_size=0.25, random_state=0)

model = KNeighborsClassifier(n_neighbors=3).fit(train, known)
print(f"Accuracy on {len(test)} held-out flowers: {model.score(test, truth):.2f}")
print(f"A sepal of 5.0 by 4.0 cm: {model.predict([[5.0, 4.0]])[0]}")
