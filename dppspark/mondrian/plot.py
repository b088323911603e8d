"""The validation curve as a picture."""

import pandas as pd
from matplotlib.figure import Figure

from dppspark.errors import InputError


def plot_curve(curve: pd.DataFrame, lifetime: float, ridge: float) -> Figure:
    """Draw the validation error of every trial against its lifetime, and mark the one chosen."""
    if curve.empty:
        raise InputError("This model has no validation curve: no lifetime or ridge was chosen.")
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(curve.lifetime, curve.error, ".", color="0.7", label="other trials")
    axes.plot(curve.groupby("lifetime").error.min(), "o-", label="best ridge value tried")
    chosen = f"chosen: lifetime {lifetime:.3g}, ridge {ridge:.3g}"
    axes.axvline(lifetime, color="C1", linestyle="--", label=chosen)
    axes.set(xscale="log", xlabel="lifetime", ylabel="validation RMSE")
    axes.legend()
    return figure
