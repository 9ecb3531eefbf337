"""A treatment's efficacy is the share of the untreated control's weeds that it is rid of, as by Abbott."""

import numpy as np
import pandas as pd
from scipy import stats

CONFIDENCE, LEAST_SEEN = 0.95, 0.5
"""A plot of which less was seen is no replicate."""
COLUMNS = ["measure", "treatment", "replicates", "mean", "efficacy", "efficacy_low", "efficacy_high"]


def efficacy(treated: np.ndarray, control: np.ndarray) -> tuple[float, float, float]:
    """Return one less the ratio of two means, with Fieller's interval at Welch's degrees of freedom.

    There is no interval with a single replicate, nor where the control is not clearly above 0.
    """
    if not (len(treated) and len(control) and control.mean() > 0):
        return np.nan, np.nan, np.nan
    ratio, means = treated.mean() / control.mean(), np.array([treated.mean(), control.mean()])
    if min(counts := np.array([len(treated), len(control)])) < 2:
        return 1 - ratio, np.nan, np.nan
    variances = np.array([treated.var(ddof=1), control.var(ddof=1)]) / counts
    parts = variances * [1, ratio**2]
    freedom = parts.sum() ** 2 / (parts**2 / (counts - 1)).sum() if parts.any() else min(counts) - 1
    upper, lower = means**2 - stats.t.ppf((1 + CONFIDENCE) / 2, freedom) ** 2 * variances
    if lower <= 0:
        return 1 - ratio, np.nan, np.nan
    reach = np.sqrt(max(means.prod() ** 2 - upper * lower, 0))
    return 1 - ratio, 1 - (means.prod() + reach) / lower, min(1 - (means.prod() - reach) / lower, 1)


def efficacy_table(figures: pd.DataFrame, treatments: pd.Series, control: str, measures: list[str]) -> pd.DataFrame:
    """Set each treatment against the control, by each of some columns of one flight's figures."""
    rows = []
    for measure in measures:
        values = figures[measure].where(figures["seen"] >= LEAST_SEEN)
        groups = {name: own.dropna().to_numpy() for name, own in values.groupby(treatments, sort=False)}
        for name, own in groups.items():
            against = (np.nan,) * 3 if name == control else efficacy(own, groups[control])
            rows.append((measure, name, len(own), own.mean() if len(own) else np.nan, *against))
    return pd.DataFrame(rows, columns=COLUMNS)
