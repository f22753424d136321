"""The made-up support desk of docs/tutorial.md: its messages, its models and its labellers.

python support_desk.py write       writes email.csv, web_form.csv, chat.csv and app_store.csv
python support_desk.py label FILE  fills in a file that to_label wrote, and saves it as filled.csv

Everything is synthetic. Messages are put together from model-written phrases, with fixed seeds.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

# Each phrase, with the chance that a message which has it is urgent.
EVERYWHERE = {"thanks for the help": 0.02, "where is my parcel": 0.15, "payment failed": 0.9}
FORMAL = {
    "please send an invoice": 0.01,
    "I would like to change address": 0.04,
    "I was charged twice": 0.94,
    "our whole service stopped": 0.99,
}
SLANG = {"any promo codes": 0.01, "dark mode pls": 0.04, "cant login": 0.94, "acct hacked": 0.99}
ROWS = {"email": 2000, "web_form": 2000, "chat": 2000, "app_store": 10_000}
APP_STORE_LABELS = 40


def messages(source: str, is_training: bool = False) -> pd.DataFrame:
    """Return a source's messages with their true labels: those to audit, or others to train on."""
    rng, rows = np.random.default_rng([list(ROWS).index(source), is_training]), ROWS[source]
    chances = EVERYWHERE | (SLANG if source == "chat" else FORMAL)
    phrases = pd.Series(rng.choice(list(chances), rows))
    orders = rng.integers(1_000_000, 10_000_000, rows).astype(str)
    return pd.DataFrame(
        {
            "id": [f"{source}-{number}" for number in range(rows)],
            "text": "Order " + orders + ": " + phrases,
            "label": np.where(rng.random(rows) < phrases.map(chances), "urgent", "routine"),
        }
    )


def trained_on(*sources: str) -> Pipeline:
    training = pd.concat(messages(source, is_training=True) for source in sources)
    words = CountVectorizer(token_pattern=r"[a-z]+")
    return make_pipeline(words, LogisticRegression()).fit(training.text, training.label)


def email_model() -> Pipeline:
    return trained_on("email")


def chat_model() -> Pipeline:
    return trained_on("chat")


def joint_model() -> Pipeline:
    return trained_on("email", "chat")


def write_sources() -> None:
    for source in ROWS:
        table = messages(source)
        if source == "app_store":
            table.loc[APP_STORE_LABELS:, "label"] = ""
        table.to_csv(f"{source}.csv", index=False)


def fill_in(path: str) -> None:
    """Do what the team would do in a spreadsheet: type each row's label."""
    sheet = pd.read_csv(path, dtype=str)
    truth = pd.concat(messages(source) for source in sheet.platform.unique()).set_index("id")
    sheet["label"] = sheet.id.map(truth.label)
    sheet.to_csv("filled.csv", index=False)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write"]:
            write_sources()
        case ["label", path]:
            fill_in(path)
        case _:
            sys.exit(__doc__)
