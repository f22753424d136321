"""Runs the labelling loop on a.csv and b.csv, and reads the files that it writes."""

import pandas as pd

RUN = "reference=a.csv", "platform=b.csv", "columns.id=key", "n_boot=64", "columns.group=false"
TEXTS = ["=SUM(A1)", "@you 'tis", 'a, "b"; c\nd', "5/5", "  né 😀", "007", "'quoted'"]


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")


def latest(folder):
    return read(max((folder / "reports/to_label").iterdir()))


def filled(sheet, truth):
    return sheet.assign(label=truth.label[list(zip(sheet.platform, sheet.id, strict=True))].values)


def run_with(cli, sheet, *more):
    sheet.to_csv("done.csv", index=False)
    return cli(*RUN, "labels=done.csv", *more)
