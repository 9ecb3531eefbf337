"""Tables are written for spreadsheets, in which a user's text must stay text."""

import csv
from pathlib import Path

import pandas as pd

_FORMULA = r"^([=+\-@\t\r])"


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """An apostrophe keeps a name such as `=A1` from being run, quotes mark `007` as text, and a mark names UTF-8."""
    table = table.replace(_FORMULA, r"'\1", regex=True)
    table.columns = table.columns.str.replace(_FORMULA, r"'\1", regex=True)
    table.to_csv(path, index=False, encoding="utf-8-sig", quoting=csv.QUOTE_NONNUMERIC)
