"""Applies a displayed white box as a reader would: from its table's text alone."""

import operator
import re

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

SIGNS = {"<": operator.lt, "≤": operator.le, ">": operator.gt, "≥": operator.ge}


def holds(condition, row):
    return condition in ("otherwise", "always") or all(
        _holds(part.strip("()"), row) for part in condition.split(" and ")
    )


def _holds(condition, row):
    name = next(name for name in row.index if re.search(rf"\b{name}\b", condition))
    value = row[name]
    if pd.isna(value):
        return "missing" in condition
    condition = re.sub(f" or ({name} is )?missing$", "", condition)
    before, _, after = (part.strip() for part in condition.partition(name))
    if match := re.fullmatch(r"(?:is|=) (not )?(?:in )?\{?(.*?)\}?", after):
        named = match[2].lower().split(", ")
        return (str(value).lower() in named or named == ["known"]) != bool(match[1])
    sign, bound = after.split()
    low, low_sign = before.split() or ("-inf", "<")
    return SIGNS[sign](value, _number(bound)) and SIGNS[low_sign](_number(low), value)


def _number(text):
    return float(text.replace(",", "").replace("−", "-"))


def _in_state(name, state, row):
    if state in ("otherwise", "any"):
        return state == "otherwise" or pd.notna(row[name])
    parts = [part if part[0] in SIGNS else f"is {part}" for part in state.split(" and ")]
    return all(_holds(f"{name} {part}", row) for part in parts)


def matching_rule(table, row):
    if "if" in table:
        return next(line for _, line in table.iterrows() if holds(line["if"], row))
    headings = [heading for heading in table if heading.startswith("if ")]
    return next(
        line
        for _, line in table.iterrows()
        if all(_in_state(heading[3:], line[heading], row) for heading in headings)
    )


def summed(table, row):
    """Add up a row's points, and return the probabilities of the classes that have points."""
    if "if" in table:
        table = table[[holds(condition, row) for condition in table["if"]]]
    multipliers = np.array([_multiplier(line, row) for line in table.to_dict("records")], float)
    sums = multipliers @ table.filter(regex="^for ").to_numpy()
    return expit(sums) if len(sums) == 1 else softmax(sums)


def _multiplier(line, row):
    """Return what a line's points are multiplied by: a number, or whether its condition holds."""
    term = line.get("term") or line["column"]
    if term == "(constant)":
        return 1
    if "value" in line:
        given = not line["given"] or _in_state(*line["given"].split(": "), row)
        return given and _in_state(term, line["value"], row)
    if term in row:
        return line["if missing"] if pd.isna(row[term]) else row[term]
    return _holds(term, row)
