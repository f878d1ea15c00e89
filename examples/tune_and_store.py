"""Tunes an SVM on handwritten digits, stores it, and writes its errors to tune_and_store.png.

The digits ship with scikit-learn (E. Alpaydin and C. Kaynak, UCI Machine Learning Repository).
"""

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import GridSearchCV, train_test_split

import fastml
from fastml.svm import SVC

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
search = GridSearchCV(SVC(), {"C": [0.1, 1, 10], "gamma": [1e-4, 1e-3, 1e-2]}).fit(X, y)
fastml.save(search.best_estimator_, "digits.fastml")

model = fastml.load("digits.fastml")
figure = Figure(figsize=(5, 4.8), layout="constrained")
axes = figure.subplots()
ConfusionMatrixDisplay.from_estimator(model, X_test, y_test, ax=axes, cmap="Blues", colorbar=False)
axes.set_title(f"{model}: {model.score(X_test, y_test):.1%} right")
figure.savefig("tune_and_store.png")
