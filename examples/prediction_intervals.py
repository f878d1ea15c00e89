"""Gives each patient a range from a quantile forest, and writes prediction_intervals.png.

The diabetes data ship with scikit-learn (Efron, Hastie, Johnstone and Tibshirani, 2004).
"""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from fastml.ensemble import RandomForestRegressor

X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
forest = RandomForestRegressor(300, min_samples_leaf=10, random_state=0).fit(X, y)
order = np.argsort(forest.predict(X_test))
low, median, high = forest.predict_quantiles(X_test[order], [0.05, 0.5, 0.95]).T
truth = y_test[order]

figure = Figure(figsize=(8, 3.8), layout="constrained")
axes = figure.subplots()
axes.fill_between(range(len(truth)), low, high, alpha=0.25, label="5% to 95%")
axes.plot(median, label="median")
axes.plot(truth, "k.", label="observed")
axes.set(xlabel="Held-out patients, by predicted mean", ylabel="Progression after a year")
axes.set_title(f"The ranges hold {np.mean((low <= truth) & (truth <= high)):.0%} of the outcomes")
axes.legend(loc="upper left")
figure.savefig("prediction_intervals.png")
