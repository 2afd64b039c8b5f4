"""The built-in table: generated readings of pumps, a few of whose faults are confirmed."""

import numpy as np
import pandas as pd

LABEL = "confirmed fault"
_ROWS, _FAULTS, _CONFIRMED = 2000, 120, 15


def pumps() -> tuple[pd.DataFrame, np.ndarray]:
    """Return the table, and for each row whether it truly is a fault."""
    rng = np.random.default_rng(0)

    def noise(spread: float) -> np.ndarray:
        return rng.normal(0, spread, _ROWS)

    faults = rng.permutation(_ROWS)[:_FAULTS]
    bearing, blockage, leak = (np.isin(range(_ROWS), part) for part in np.array_split(faults, 3))
    large = rng.random(_ROWS) < 0.35
    site = rng.choice(3, _ROWS, p=[0.5, 0.3, 0.2])
    speed = rng.uniform(0.55, 1, _ROWS)
    size = np.where(large, 1.6, 1.0)
    readings = {
        "speed (rpm)": 2900 * speed,
        "flow (m³/h)": 60 * size * speed * (1 + noise(0.05) - 0.25 * blockage),
        "pressure (bar)": 6 * speed**2 * (1 + noise(0.06) + 0.2 * blockage - 0.35 * leak),
        "current (A)": 14 * size * speed**2 * (1 + noise(0.06) + 0.12 * bearing),
        "vibration (mm/s)": 2.2 * speed * np.exp(noise(0.25) + 0.8 * bearing + 0.3 * leak),
        "temperature (°C)": 38 + 4 * site + 18 * speed + noise(3) + 11 * bearing,
        "age (years)": rng.gamma(2, 3, _ROWS),
    }
    table = pd.DataFrame(readings).round(2)
    table.loc[rng.random(_ROWS) < 0.04, "temperature (°C)"] = np.nan
    table.insert(0, "reading", [f"R{number:04}" for number in range(_ROWS)])
    table.insert(1, "site", np.array(["Harbour", "Mill", "Quarry"])[site])
    table.insert(2, "pump", np.where(large, "large", "small"))
    confirmed = np.isin(range(_ROWS), rng.permutation(faults)[:_CONFIRMED])
    table[LABEL] = pd.Series("yes", table.index, "string").where(confirmed)
    return table, bearing | blockage | leak
