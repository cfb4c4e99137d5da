"""One model over several ranks on this machine.  python -m tests.benchmarks.cluster

same MODEL RANKS           token ids and peak memory, against one process's
delayed MS OPTIONS...      `hunch bench OPTIONS`, with a simulated wait added to each exchange
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

from app.cli.cluster import cluster_of
from app.cli.commands import main as hunch
from app.cli.progress import ProgressLine
from app.cli.terminal import Terminal
from engine.cluster.hosts import chosen_hosts
from engine.engine import Engine
from models.base.home import scratch_home
from tests.engine.helpers import reply
from tests.gpu import mx

PROMPT = "Name three rivers of Europe, and say where each one flows."
SAMPLINGS = {"greedy": {"temperature": 0}, "seeded": {"temperature": 0.8, "seed": 1}}
CASES = list(product(SAMPLINGS, ("none", "ngram", "auto")))
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def answer(model, ranks, tokens):
    """Each case's reply, and the peak resident bytes of rank 0 and of the largest other rank."""
    hosts = chosen_hosts(None, ranks)
    cluster = hosts and cluster_of(hosts, ProgressLine(Terminal(stderr=True)))
    engine = Engine(model, cluster=cluster)
    replies = [
        reply(engine, PROMPT, isolated=True, max_tokens=tokens, drafter=name, **SAMPLINGS[sampling])
        for sampling, name in CASES
    ]
    if cluster:
        cluster.close()
    whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return replies, [resource.getrusage(each).ru_maxrss * RSS_UNIT for each in whose]


def same(options):
    def in_new_process(ranks):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(answer, options.model, ranks, options.tokens).result()

    (alone, (whole, _)), (split, peaks) = in_new_process(1), in_new_process(options.ranks)
    for case, one, other in zip(CASES, alone, split, strict=True):
        verdict = "the same" if one.token_ids == other.token_ids else "DIFFERENT"
        kept = f"{other.accepted} of {other.drafted} guesses kept"
        print(f"{', '.join(case)}: {len(other.token_ids)} tokens, {verdict}, {kept}")
    print(f"one process: {whole / 1e6:,.0f} MB")
    for name, peak in zip(("rank 0", "other ranks"), peaks, strict=True):
        print(f"{name}: {peak / 1e6:,.0f} MB, {peak / whole:.0%}")
    return any(a.token_ids != b.token_ids for a, b in zip(alone, split, strict=True))


def delayed(options):
    """A pass's exchanges wait for each other, and on a CPU none starts before the pass is built.

    So a wait while rank 0 builds each one lengthens the pass as a slower link would.
    """
    all_sum = mx.distributed.all_sum

    def slower(*arguments, **named):
        end = time.perf_counter() + options.ms / 1000
        while time.perf_counter() < end:  # a sleep would overshoot
            pass
        return all_sum(*arguments, **named)

    mx.distributed.all_sum = slower
    print(f"Simulated: {options.ms:g} ms added to each exchange")
    return hunch(["bench", *options.bench])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    (first := commands.add_parser("same")).set_defaults(run=same)
    first.add_argument("model")
    first.add_argument("ranks", type=int)
    first.add_argument("--tokens", type=int, default=48)
    (second := commands.add_parser("delayed")).set_defaults(run=delayed)
    second.add_argument("ms", type=float)
    second.add_argument("bench", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    with scratch_home():  # so that the costs are measured with this link
        return options.run(options)


if __name__ == "__main__":
    raise SystemExit(main())
