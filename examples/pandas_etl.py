"""A nightly pandas job. Whole steps are memoized, and the costly step per row is computed only for new rows.

Needs pandas.
"""

import difflib
import tempfile
from pathlib import Path

import pandas as pd

import oncemap as om

CITIES = ["Lisbon", "London", "Lyon"]
EXPORTS = {
    "2024-05-01.csv": "day,city,amount\n2024-05-01,lisbon,10\n2024-05-01,Londn,25\n2024-05-01,Lyon,\n",
    "2024-05-02.csv": "day,city,amount\n2024-05-02,LYON ,5\n2024-05-02,Lisboa,7\n",
}


@om.memoize  # the argument names a file, and so counts by its content
def load(path):
    print(f"  parsing {path.name}")
    return pd.read_csv(path, parse_dates=["day"]).dropna(subset="amount")


@om.transform
def match_city(row):
    return {"city": difflib.get_close_matches(row["city"].strip().title(), CITIES, n=1)[0]}


@om.memoize
def totals(orders):
    print(f"  summing {len(orders)} orders")
    return orders.groupby("city")["amount"].sum()


def job(folder):
    orders = pd.concat(load(path) for path in sorted(folder.glob("*.csv")))
    return totals(match_city.map(orders))


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, text in EXPORTS.items():
            Path(folder, name).write_text(text)
            print(f"after {name}")
            job(Path(folder))
        print("with nothing new")
        print(job(Path(folder)).to_dict())


if __name__ == "__main__":
    main()
