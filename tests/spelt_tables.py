"""Columns of every kind and spelling, each with the values that it means."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd

START = pd.Timestamp("2020-01-01")


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def day(n):
    return START + pd.Timedelta(days=n)


TEXTS = {
    "dollars": lambda n: f"{'-' if n < 300 else ''}${abs(n - 300) * 7.25:,.2f}",
    "accounts": lambda n: f"(£{(300 - n) * 7.25:,.2f})" if n < 300 else f"£{(n - 300) * 7.25:,.2f}",
    "euros": lambda n: f"{german(n * 7.25)} €",
    "trailing minus": lambda n: f"{abs(n - 300)}.5{'-' if n < 300 else ''}",
    "percent": lambda n: f"{n / 8}%",
    "weight": lambda n: f"{n / 4} kg",
    "currency code": lambda n: f"USD {n * 7.25:,.2f}",
    "spaced": lambda n: f"{n * 1234:,}".replace(",", "\u00a0"),
    "narrow": lambda n: str(1_700_000_000 + n),
    "lap": lambda n: f"{n * 7 // 60}:{n * 7 % 60:02}",
    "twelve hours": lambda n: (START + pd.Timedelta(minutes=n)).strftime("%I:%M %p"),
    "duration": lambda n: str(pd.Timedelta(minutes=17 * n)),
    "iso duration": lambda n: pd.Timedelta(minutes=17 * n).isoformat(),
    "day first": lambda n: day(n).strftime("%d/%m/%Y"),
    "moment": lambda n: str(START + pd.Timedelta(seconds=n)),
    "month": lambda n: str(pd.Period("1950-01") + n),
    "named month": lambda n: (pd.Period("1950-01") + n).strftime("%b %Y"),
    "quarter": lambda n: str(pd.Period("1990Q1") + n // 4),
    "week": lambda n: day(7 * n).strftime("%G-W%V"),
}
OBJECTS = {
    "afternoon": lambda n: f"3/13/{2000 + n // 200} {1 + n % 200 // 60}:{n % 200 % 60:02} PM",
    "short year": lambda n: day(n).strftime("%d-%b-%y"),
    "quarter first": lambda n: f"Q{n // 4 % 4 + 1} {1950 + n // 16}",
    "iso parts": lambda n: f"PT{n / 8}H" if n < 500 else f"P{n - 499}M",
    "long laps": lambda n: (
        f"{n // 12}:{n % 12:02}" if n < 720 else f"1:{n // 12 - 60:02}:{n % 12:02}"
    ),
    "decimal": lambda n: Decimal(n) / 8,
    "timedelta": lambda n: pd.Timedelta(seconds=n),
    "time": lambda n: datetime.time(n // 60, n % 60),
    "period": lambda n: pd.Period("1950-01") + n,
    "date": lambda n: day(n).date(),
}
CATEGORIES = {
    "rate": ["5%", "10%", "15%", "20%"],
    "version": ["3.1", "3.10", "3.9", "3.90"],
    "code": ["1", "2", "X", "007"],
    "long code": [str(10**19 + n) for n in range(4)],
    "answer": ["True", "False", "maybe", "Köln"],
}


def spelt_table(seed, rows=240):
    """Each column, with its gaps, tells a little of the label, which is last."""
    rng = np.random.default_rng(seed)
    signal = rng.integers(0, 600, rows)
    columns = {}
    for name in [*TEXTS, *CATEGORIES]:
        levels = signal + rng.integers(0, 400, rows)
        spell = TEXTS.get(name) or (lambda n, name=name: CATEGORIES[name][n // 250])
        columns[name] = pd.Series(map(spell, levels.tolist())).mask(rng.random(rows) < 0.05)
    return pd.DataFrame(columns).assign(y=np.array(["3.1", "3.10"])[signal // 300])
