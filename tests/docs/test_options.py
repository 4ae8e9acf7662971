import numpy as np
import pytest
from example_rig import load
from scipy import stats

import anabranch as ab

options = load("options")
MARKET = options.Market(spot=42.0, rate=0.1, volatility=0.2, years=0.5)
STRIKES = (35, 40, 48)


def by_integration(strike, steps):
    """The mean of the log-prices is normal, with the variance that the covariance of Brownian motion gives it."""
    spot, rate, volatility, years = MARKET
    times = np.linspace(0, years, steps + 1)[1:]
    spread = volatility * np.sqrt(np.minimum.outer(times, times).mean())
    law = stats.lognorm(spread, scale=spot * np.exp((rate - volatility**2 / 2) * times.mean()))
    return np.exp(-rate * years) * law.expect(lambda price: price - strike, lb=strike)


@pytest.mark.parametrize("steps", [1, 6])
def test_the_closed_form(steps):
    assert options.closed_form(MARKET, 40, steps) == pytest.approx(by_integration(40, steps), rel=1e-6)


def test_the_prices_are_within_their_errors_of_the_closed_form(device):
    prices, errors = options.monte_carlo(MARKET, STRIKES, 50_000, 6)
    exact = [[options.closed_form(MARKET, strike, steps) for strike in STRIKES] for steps in (1, 6)]
    assert (np.abs(prices - exact) < 3.5 * errors).all()
    assert errors.max() < 0.03


def test_the_stated_error_is_the_spread_over_seeds():
    with ab.device("cpu"):
        prices, errors = np.moveaxis([options.monte_carlo(MARKET, [40], 1000, 3, seed) for seed in range(200)], 1, 0)
    assert prices.std(axis=0) == pytest.approx(errors.mean(axis=0), rel=0.15)
