"""The governor's simulated scenarios on every curve, for any seeds. Nothing is timed.

docs/benchmarks.md has the figures.
"""

import argparse
from collections import defaultdict
from statistics import median

from tests.engine.governor.curves import CURVES
from tests.engine.governor.scenarios import SCENARIOS


def sweep(scenario, seeds):
    """By figure, each run's value, curve and seed."""
    runs = defaultdict(list)
    for seed in seeds:
        for name, curve in CURVES.items():
            for figure, value in scenario.run(curve, seed).items():
                runs[figure].append((value, name, seed))
    return runs


def main():
    by_name = {scenario.run.__name__: scenario for scenario in SCENARIOS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many seeds")
    parser.add_argument("--only", nargs="+", choices=by_name, default=by_name)
    options = parser.parse_args()
    for scenario in map(by_name.get, options.only):
        for figure, runs in sweep(
            scenario, range(options.first, options.first + options.count)
        ).items():
            bound, (worst, curve, seed) = scenario.bounds[figure], min(runs)
            values = [value for value, _, _ in runs]
            print(
                f"{figure}: median {median(values):.3f}, worst {worst:.3f} ({curve}, seed {seed}), "
                f"{sum(value < bound for value in values)} of {len(values)} under {bound}"
            )


if __name__ == "__main__":
    main()
