"""Price European and geometric Asian call options by Monte Carlo, and compare the prices with their closed forms.

    python options.py [--paths N] [--steps N] [--output FILE] [--device SPEC]

A random number depends only on the seed, the path and the step, so every device follows the same paths.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from common import Parser

import anabranch as ab


class Market(NamedTuple):
    spot: float
    rate: float
    volatility: float
    years: float


@ab.kernel(float_type=ab.float32)
def follow_paths(market, steps, seed, last, mean):
    """The price at the end of each path, and its geometric mean over the steps."""
    path = ab.index()
    dt = market.years / steps
    drift, spread = (market.rate - market.volatility**2 / 2) * dt, market.volatility * math.sqrt(dt)
    growth = total = 0.0
    for step in range(steps):
        growth += drift + spread * ab.random.normal(seed, path, step)
        total += growth
    last[path] = market.spot * math.exp(growth)
    mean[path] = market.spot * math.exp(total / steps)


@ab.kernel
def pay(prices, strike, payoffs):
    place = ab.index()
    payoffs[place] = max(prices[place] - strike, 0)


@ab.kernel
def square(values, squares):
    place = ab.index()
    squares[place] = values[place] ** 2


@ab.fuse
def sum_payoffs(prices, strikes):
    """The sums over all paths of each payoff and of its square. Fused, neither of those is ever in memory."""
    sums = ab.empty((2, len(prices), len(strikes)), ab.float32)
    for column, strike in enumerate(strikes):
        payoffs, squares = ab.empty_like(prices), ab.empty_like(prices)
        pay[prices.shape](prices, strike, payoffs)
        square[prices.shape](payoffs, squares)
        ab.algorithms.sum(payoffs, axis=-1, out=sums[0, :, column])
        ab.algorithms.sum(squares, axis=-1, out=sums[1, :, column])
    return sums


def monte_carlo(market, strikes, paths, steps, seed=0):
    """Prices and their standard errors. The rows of each are European and Asian, and the columns are strikes."""
    prices = ab.empty((2, paths), ab.float32)
    follow_paths[paths](market, steps, seed, prices[0], prices[1])
    mean, mean_square = sum_payoffs(prices, tuple(map(float, strikes))).numpy().astype(float) / paths
    discount = math.exp(-market.rate * market.years)
    return discount * mean, discount * np.sqrt(np.maximum(mean_square - mean**2, 0) / (paths - 1))


def closed_form(market, strike, steps):
    """The geometric mean of evenly spaced prices is log-normal too. With one step, this is Black and Scholes."""
    spot, rate, volatility, years = market
    centre = math.log(spot) + (rate - volatility**2 / 2) * years * (steps + 1) / (2 * steps)
    spread = volatility * math.sqrt(years * (steps + 1) * (2 * steps + 1) / 6) / steps
    d, cdf = (centre - math.log(strike)) / spread, NormalDist().cdf
    return math.exp(-rate * years) * (math.exp(centre + spread**2 / 2) * cdf(d + spread) - strike * cdf(d))


def main(arguments=None):
    parser = Parser("options", __doc__)
    parser.add_number("--paths", 1_000_000, 100, 10**9, "to follow")
    parser.add_number("--steps", 52, 1, 10_000, "in each path")
    parser.add_number("--seed", 0, 0, 2**31 - 1, "of the random numbers")
    parser.add_number("--spot", 100.0, 0.01, 1e6, "today's price")
    parser.add_number("--rate", 0.03, -0.2, 0.5, "of interest, for a year")
    parser.add_number("--volatility", 0.25, 0.001, 1, "for a year")
    parser.add_number("--years", 1.0, 0.001, 10, "until expiry")
    options = parser.parse_args(arguments)
    market = Market(options.spot, options.rate, options.volatility, options.years)
    strikes = market.spot * np.linspace(0.7, 1.3, 13)
    with parser.running(options) as (left, right):
        prices, errors = monte_carlo(market, strikes, options.paths, options.steps, options.seed)
        for name, steps, price, error in zip(("European", "Asian"), (1, options.steps), prices, errors, strict=True):
            exact = np.array([closed_form(market, strike, steps) for strike in strikes])
            print(f"{name} call at {strikes[6]:g}: {price[6]:.4f} +- {error[6]:.4f}; closed form {exact[6]:.4f}.")
            (line,) = left.plot(strikes, exact, label=f"{name}, closed form")
            left.plot(strikes, price, "o", color=line.get_color(), label=f"{name}, Monte Carlo")
            right.errorbar(strikes, price - exact, 2 * error, fmt="o", capsize=3)
        left.set(title="Price of a call", xlabel="strike")
        left.legend()
        right.axhline(0, color="grey")
        right.set(title="Difference, with two standard errors", xlabel="strike")


if __name__ == "__main__":
    main()
