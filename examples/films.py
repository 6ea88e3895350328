"""Guess a film's genre from how many fights and kisses it has."""

from nearkin import KNeighborsClassifier

films = [(1, 101), (5, 89), (12, 97), (108, 5), (112, 9), (115, 8)]
genres = ["romance"] * 3 + ["action"] * 3
new_film, k = (24, 67), 4

model = KNeighborsClassifier(n_neighbors=k).fit(films, genres)
distances, rows = model.kneighbors([new_film])
for distance, row in zip(distances[0], rows[0], strict=True):
    print(f"{films[row]} is {genres[row]}, at {distance:.2f}")

action, romance = model.predict_proba([new_film])[0] * k
print(f"{new_film} is {model.predict([new_film])[0]}, by {romance:.0f} votes to {action:.0f}")
