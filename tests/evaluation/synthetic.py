"""Synthetic histories with planted changes. Run it to write data/example-history.csv again."""

import datetime
import hashlib
import sys

import numpy as np
import pandas as pd


def noise(series, runs, seed=0, size=0.01):
    """Logarithms about 0: each series with a noise of its own, rare spikes, and a share in each night's mood."""
    rng = np.random.default_rng(seed)
    own = rng.normal(size=(series, runs)) * size * rng.uniform(0.3, 1.7, (series, 1))
    spikes = (rng.random((series, runs)) < 0.005) * rng.uniform(0.05, 0.4, (series, runs))
    return own + spikes + rng.normal(0, size / 2, runs)


def year(series, runs=365, seed=0):
    """As `noise`, with one step of 5 to 30% a year in each series on average."""
    rng = np.random.default_rng(seed + 1)
    sizes = rng.uniform(0.05, 0.3, (series, runs)) * rng.choice([-1, 1], (series, runs))
    return noise(series, runs, seed) + ((rng.random((series, runs)) < 1 / 365) * sizes).cumsum(1)


def as_frame(logs):
    series, position = np.indices(logs.shape).reshape(2, -1)
    names = np.array([f"s{number}" for number in range(len(logs))], dtype=object)
    return pd.DataFrame({"series": names[series], "position": position, "value": np.exp(logs).ravel()})


def day(number):
    return (datetime.date(2026, 1, 1) + datetime.timedelta(int(number))).isoformat()


def example():
    models = [f"synthetic_{name}" for name in ("conv", "encoder", "decoder", "mlp", "unet", "rnn")]
    logs, nights = noise(18, 48, seed=3, size=0.008).reshape(6, 3, 48), np.arange(48)
    logs[0, 1, 30:] += 0.14  # a step
    logs[1, 1, 12:22] += 0.25  # one that is fixed
    logs[2, 1] += np.clip(nights - 8, 0, None) * 0.003  # slow drift
    logs[3, :2] += (np.random.default_rng(0).random((2, 48)) < 0.3) * 0.12  # two-level noise
    logs[4, 2, 38:] += 0.4  # compile latency
    logs[:, :, 26] += 0.1  # a bad night
    for night in nights:
        commit = hashlib.sha256(day(night).encode()).hexdigest()[:10]
        for at, model in enumerate(models):
            kinds = [("eager", "latency", 0.02), ("inductor", "latency", 0.013), ("inductor", "compile_latency", 9)]
            for index, (backend, metric, level) in enumerate(kinds):
                broken = at == 5 and index and 33 <= night < 37
                value = "" if broken else f"{level * (1 + at / 2) * np.exp(logs[at, index, night]):.4g}"
                yield day(night), commit, model, backend, metric, value, "s", "crash" if broken else "ok"


if __name__ == "__main__":
    columns = ["date", "commit", "name", "backend", "metric", "value", "unit", "status"]
    pd.DataFrame(example(), columns=columns).to_csv(
        sys.argv[1] if sys.argv[1:] else "data/example-history.csv", index=False
    )
