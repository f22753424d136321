"""The made-up support desk of docs/guide: its messages, its models and its labellers.

python support_desk.py write FOLDER  writes the guide's files there, and a copy of this program
python support_desk.py label FILE    fills in a file that to_label wrote, and saves it as filled.csv

Everything is synthetic. Messages are put together from model-written phrases, with fixed seeds.
The results of the router, the LLM, the tagger and the spam filter are drawn at random.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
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
SPANISH = {"gracias": 0.02, "necesito una factura": 0.01, "cobro duplicado": 0.94}
OUTAGE = {"service stopped after the upgrade": 0.99}
ROWS = {"email": 2000, "web_form": 2000, "chat": 2000, "app_store": 10_000}
APP_STORE_LABELS = 40
DAYS = ("2027-03-01", "2027-03-02", "2027-03-03", "2027-03-04")
OUTAGE_FROM = "2027-03-03"
INTENTS = [
    f"{thing}_{wish}"
    for thing in ("account", "card", "invoice", "order", "parcel", "plan")
    for wish in ("cancel", "change", "problem", "status")
] + ["other"]


def drawn(rng: np.random.Generator, chances: dict[str, float], rows: int) -> pd.DataFrame:
    phrases = pd.Series(rng.choice(list(chances), rows))
    orders = rng.integers(1_000_000, 10_000_000, rows).astype(str)
    labels = np.where(rng.random(rows) < phrases.map(chances), "urgent", "routine")
    return pd.DataFrame({"text": "Order " + orders + ": " + phrases, "label": labels})


def with_ids(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
    return table.set_axis([f"{prefix}-{row}" for row in range(len(table))]).reset_index(names="id")


def messages(source: str, is_training: bool = False) -> pd.DataFrame:
    """Return a source's messages with their true labels: those to audit, or others to train on."""
    rng = np.random.default_rng([list(ROWS).index(source), is_training])
    chances = EVERYWHERE | (SLANG if source == "chat" else FORMAL)
    return with_ids(drawn(rng, chances, ROWS[source]), source)


def forum() -> pd.DataFrame:
    """Return posts by customers in three countries. Most of those in Mexico write in Spanish."""
    rng, english = np.random.default_rng(10), EVERYWHERE | FORMAL
    parts = [
        drawn(rng, english, 2400).assign(country="UK"),
        drawn(rng, english, 1200).assign(country="India"),
        drawn(rng, english, 160).assign(country="Mexico"),
        drawn(rng, SPANISH, 240).assign(country="Mexico"),
    ]
    return with_ids(pd.concat(parts).sample(frac=1, random_state=0), "forum")


def traffic(day: str, source: str) -> pd.DataFrame:
    """Return one day's messages. From OUTAGE_FROM, 30% of the web form's are about an outage."""
    rng = np.random.default_rng([20, DAYS.index(day), list(ROWS).index(source)])
    table = drawn(rng, EVERYWHERE | FORMAL, 3000)
    if source == "web_form" and day >= OUTAGE_FROM:
        table.iloc[-900:] = drawn(rng, OUTAGE, 900).to_numpy()
    return with_ids(table, f"{source}-{day}")


def routed(seed: int, skill: float, share_of_other: float) -> pd.DataFrame:
    """Return a router's scores. It is always poor at the intent "other"."""
    rng, rows, named = np.random.default_rng(seed), 3000, len(INTENTS) - 1
    labels = np.where(rng.random(rows) < share_of_other, named, rng.integers(named, size=rows))
    logits = rng.normal(size=(rows, len(INTENTS)))
    logits[np.arange(rows), labels] += np.where(labels == named, 1.5, skill)
    table = pd.DataFrame(softmax(3 * logits, axis=1).round(6), columns=INTENTS).add_prefix("prob_")
    table.insert(0, "label", np.take(INTENTS, labels))
    return table


def answered(seed: int, source: str, share_unusable: float) -> pd.DataFrame:
    """Return a prompted LLM's answers, some of which name no class."""
    rng, teams, rows = np.random.default_rng(seed), ["billing", "delivery", "technical"], 1000
    labels = rng.choice(teams, rows)
    answers = np.where(rng.random(rows) < 0.85, labels, rng.choice(teams, rows))
    answers = np.where(rng.random(rows) < share_unusable, "I cannot tell", answers)
    return pd.DataFrame({"platform": source, "label": labels, "prediction": answers})


def tagged(seed: int, skills: dict[str, float]) -> pd.DataFrame:
    """Return a multi-label model's scores, given its skill at each tag."""
    rng, rows, skill = np.random.default_rng(seed), 2000, np.array(list(skills.values()))
    applies = rng.random((rows, len(skills))) < 0.3
    logits = skill * (rng.normal(size=applies.shape) + skill * (applies - 0.5)) + np.log(0.3 / 0.7)
    table = pd.DataFrame(expit(logits).round(6), columns=list(skills)).add_prefix("prob_")
    table.insert(0, "label", [json.dumps(np.compress(row, [*skills]).tolist()) for row in applies])
    return table


def filtered(seed: int, skill: float) -> pd.DataFrame:
    """Return a spam filter's scores."""
    table = tagged(seed, {"spam": skill})
    table["label"] = np.where(table.label == "[]", "not_spam", "spam")
    return table.rename(columns={"prob_spam": "prob"})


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


def files() -> dict[str, pd.DataFrame]:
    tables = {source: messages(source) for source in ROWS} | {"forum": forum()}
    tables["app_store"].loc[APP_STORE_LABELS:, "label"] = ""
    model = email_model()
    for source in ("email", "web_form", "chat"):
        probs = pd.DataFrame(model.predict_proba(tables[source].text), columns=model.classes_)
        tables[f"scores/{source}"] = tables[source][["id", "label"]].join(probs.add_prefix("prob_"))
    for day in DAYS:
        for source in ("web_form", "app_store"):
            tables[f"traffic/{day}/{source}"] = traffic(day, source).drop(columns="label")
    return tables | {
        "router/email": routed(30, skill=3.6, share_of_other=0.05),
        "router/web_form": routed(31, skill=3.6, share_of_other=0.25),
        "router/chat": routed(32, skill=2.4, share_of_other=0.05),
        "answers": pd.concat([answered(40, "email", 0.01), answered(41, "chat", 0.3)]),
        "tags/email": tagged(50, {"angry": 3.0, "refund": 3.0}),
        "tags/chat": tagged(51, {"angry": 1.2, "refund": 3.0}),
        "spam/email": filtered(60, skill=4.5),
        "spam/chat": filtered(61, skill=3.3),
    }


def write(folder: Path) -> None:
    for name, table in files().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "support_desk.py").write_bytes(Path(__file__).read_bytes())


def fill_in(path: str) -> None:
    """Do what the team would do in a spreadsheet: type each row's label."""
    sheet = pd.read_csv(path, dtype=str)
    days = [traffic(day, source) for day in DAYS for source in ROWS]
    truth = pd.concat([*map(messages, ROWS), forum(), *days]).set_index("id")
    sheet["label"] = sheet.id.map(truth.label)
    sheet.to_csv("filled.csv", index=False)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", folder]:
            write(Path(folder))
        case ["label", path]:
            fill_in(path)
        case _:
            sys.exit(__doc__)
