"""Tokens a pass by task, over many prompts.  python -m tests.benchmarks.acceptance eagle:15

Nothing is timed, so the prompts share their passes and no baseline is run, which takes a fraction
of the time of `hunch bench`.
"""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

from engine.batch import play_out
from engine.bench.plan import Arm
from engine.bench.prompts import bundled_prompts, read_prompts, select_prompts
from engine.engine import Engine
from engine.request import Message, Request, Sampling, Speculation
from models.defaults import default_model
from models.home import scratch_home


def replies(engine, prompts, arm, temperature):
    """Each prompt with its rounds."""
    batch = engine.batch()
    sampling = Sampling(temperature=temperature, seed=1)
    speculation = Speculation(arm.drafter, drafter_model=arm.drafter_model, budget=arm.budget)
    tickets = [
        batch.add(Request((Message("user", prompt.text),), sampling, speculation, max_tokens=96))
        for prompt in prompts
    ]
    rounds = play_out(batch)
    return [(prompt, rounds[ticket]) for prompt, ticket in zip(prompts, tickets, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arm", type=Arm.parse, help="NAME:BUDGET[@MODEL]")
    parser.add_argument("--model", default=default_model())
    parser.add_argument("--prompts", type=Path)
    parser.add_argument("--per-task", type=int)
    parser.add_argument("--temperature", type=float, default=0)
    options = parser.parse_args()
    if not options.arm.budget:
        parser.error("give a budget, as the governor's choices depend on the company")
    prompts = read_prompts(options.prompts) if options.prompts else bundled_prompts()
    prompts = select_prompts(prompts, [], options.per_task)
    gains = defaultdict(list)
    with scratch_home():
        engine = Engine(options.model)
        for prompt, rounds in replies(engine, prompts, options.arm, options.temperature):
            gains[prompt.task].append([len(round_.tokens) for round_ in rounds[1:]])
    means = {task: sum(map(sum, each)) / sum(map(len, each)) for task, each in gains.items()}
    for task, mean in means.items():
        each = " ".join(f"{statistics.mean(one):.2f}" for one in gains[task] if one)
        print(f"| {task} | {mean:.2f} | {each} |")
    print(f"| geometric mean | {statistics.geometric_mean(means.values()):.2f} | |")


if __name__ == "__main__":
    main()
