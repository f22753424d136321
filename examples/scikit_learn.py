"""Audit a scikit-learn pipeline on data frames: python examples/scikit_learn.py

The bundled texts are model-written and model-labelled, and too few to train a good model.
"""

from importlib.resources import files

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import cpfe_ray

texts = files("cpfe_ray") / "demo" / "texts"
films, products, chat = (
    pd.read_csv(texts / f"{name}.csv") for name in ("films", "products", "chat")
)
train, held_out = films[:48], films[48:]

model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(train.text, train.label)
platforms = {"films": held_out, "products": products, "chat": chat}
report = cpfe_ray.audit(platforms, reference="films", model=model)
print(report)  # in a notebook, `report` alone shows the whole page
report.save("reports")
