"""Recognises the handwritten digits that come with scikit-learn."""

from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC


def accuracy(gamma: float) -> float:
    """The cross-validated accuracy of a support vector machine with this kernel width."""
    images, labels = load_digits(return_X_y=True)
    return float(cross_val_score(SVC(gamma=gamma), images, labels, cv=3).mean())
