"""Pools of every kind, and HTML as its reader gets it."""

from html.parser import HTMLParser

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.tree import DecisionTreeClassifier

import ensemblekit as ek
from tests.support import data, members, noisy_pool, noisy_predictions

ODD_NAMES = ["<b>", "$x_$", "随机森林", '"it\'s" \\(a\\) &amp; #000000']
PLOT_NAMES = [name for name in ek.plot.__all__ if name != "colour_of"]


class Page(HTMLParser):
    """`text` is all that is shown, `plotted` the labels in plots, and `tags` each tag with its attributes."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.pieces = [], []
        self.feed(html)
        self.text = " ".join(text for tag, _, text in self.pieces if tag != "style")
        self.plotted = [text for tag, _, text in self.pieces if tag == "text"]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip():
            tag, attrs = self.tags[-1] if self.tags else ("", {})
            self.pieces.append((tag, attrs.get("class", ""), data))

    def said(self, kind):
        """The paragraphs of one kind, such as "error"."""
        return [text for _, classes, text in self.pieces if f"ek-{kind}" in classes.split()]

    def count(self, tag):
        return sum(name == tag for name, _ in self.tags)


def oddly_named(n_classes=3):
    """Members, classes and rows with names that are markup, mathematics or Chinese."""
    predictions, y = noisy_predictions(n_classes, rows=120, absent=0.1)
    index = [f"{ODD_NAMES[row % 3]}{row}" for row in range(120)]
    y = pd.Series(np.array(ODD_NAMES)[y] if n_classes else y, index)
    classes = ODD_NAMES[:n_classes] or None
    return ek.Pool.from_predictions(dict(zip(ODD_NAMES, predictions.values())), y, classes)


def _labels_only():
    predictions, y = noisy_predictions(3, 3, 150)
    words = np.array(["cat", "dog", "eel"])
    return ek.Pool.from_predictions({name: words[p.argmax(axis=1)] for name, p in predictions.items()}, words[y])


def _views():
    X, y = data()
    X[::3, :3] = np.nan
    return ek.cross_fit(ek.per_view(LogisticRegression(), {"lab": [0, 1, 2], "scan": [3, 4, 5]}), X, y, cv=3)


KINDS = {
    "fitted": lambda: ek.cross_fit(members(), *data(), cv=3),
    "regression": lambda: noisy_pool(0, 3, 150),
    "labels only": _labels_only,
    "absence": lambda: noisy_pool(3, 3, 150, absent=0.3),
    "time order": lambda: ek.cross_fit(members(0), *data(0), cv=TimeSeriesSplit(3)),
    "out of bag": lambda: ek.cross_fit(ek.bag(DecisionTreeClassifier(max_depth=3), 4), *data(), cv="oob"),
    "groups and weights": lambda: noisy_pool(2, 3, 150, groups=np.arange(150) // 3, sample_weight=np.arange(150) % 4),
    "views": _views,
}
