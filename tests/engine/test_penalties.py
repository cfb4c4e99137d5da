"""Presence and frequency penalties count the whole reply and no prompt, however it is decoded."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.batch import play_out
from engine.bench.plan import Arm, BenchPlan
from engine.bench.prompts import BenchPrompt
from engine.bench.results import RunResult
from engine.bench.run import run_bench
from engine.decode import scoring
from engine.engine import Engine
from engine.records import Round
from engine.request import Sampling
from engine.sampling.penalties import Penalties
from engine.sampling.processor import TokenHistory
from engine.summary import summarise
from models.base.errors import HunchError
from tests.engine.helpers import (
    Scripted,
    mlx_lm_greedy,
    mlx_lm_penalties,
    prompt_tokens,
    reply,
    request,
    use_drafter,
)

# isort: split
import mlx.core as mx

PROMPT = "The quick brown fox jumps over the lazy dog"
PENALTIES = {"presence_penalty": 1.5, "frequency_penalty": 0.25}
LENGTH = 64
TOKENS = st.integers(0, 7)


@pytest.fixture(scope="module")
def engine(tiny_llama):
    return Engine(tiny_llama)


@pytest.fixture(scope="module")
def expected(engine):
    return mlx_lm_greedy(engine, PROMPT, max_tokens=LENGTH, **PENALTIES)


@given(
    prompt=st.lists(TOKENS, min_size=1, max_size=25),
    rounds=st.lists(st.lists(TOKENS, max_size=15), min_size=1, max_size=3),
    draft=st.lists(TOKENS, min_size=4, max_size=4),
    repetition=st.sampled_from([1, 1.3]),
    presence=st.sampled_from([0, 1.5, -1]),
    frequency=st.sampled_from([0, 0.25]),
)
def test_every_row_matches_mlx_lms_processors(
    prompt, rounds, draft, repetition, presence, frequency
):
    asked = {
        "repetition_penalty": repetition,
        "presence_penalty": presence,
        "frequency_penalty": frequency,
    }
    penalties, text = Penalties(Sampling(**asked), 10, len(prompt)), list(prompt)
    lineages = [(), (0,), (1,), (0, 2), (0, 2, 3)]
    logits = mx.random.normal((len(lineages), 10), key=mx.random.key(0))
    for gained in rounds:
        text += gained
        ours = penalties(logits, TokenHistory(text, mx.array(draft), lineages))
        for row, lineage in enumerate(lineages):
            theirs = logits[row : row + 1] + 0  # mlx-lm writes into its argument
            for process in mlx_lm_penalties(prompt_length=len(prompt), **asked):
                theirs = process(mx.array(text + [draft[at] for at in lineage]), theirs)
            assert mx.allclose(ours[row], theirs[0], atol=1e-5)
            tokens, drafted = mx.array([[1, 4, 9]]), mx.array([[draft[at] for at in lineage]])
            estimate = penalties.estimate(logits[row, tokens], text, tokens, drafted)
            assert mx.allclose(estimate, theirs[0, tokens], atol=1e-5)


def test_a_round_reads_only_the_end_of_the_text():
    read = []

    class Text(list):
        def __getitem__(self, part):
            read.append(len(found := super().__getitem__(part)))
            return found

    penalties = Penalties(Sampling(repetition_penalty=1.1, **PENALTIES), 10, 1)
    text = Text([1] * 5000)
    penalties(mx.zeros((1, 10)), TokenHistory(text))
    text += [2, 3]
    read.clear()
    scores = penalties(mx.zeros((1, 10)), TokenHistory(text))
    assert sum(read) == 20 + 2
    assert scores[0, :4].tolist() == [0, -1.5 - 4999 / 4, -1.75, -1.75]


@pytest.mark.parametrize("on_cpu", [True, False], ids=["built ahead", "launched ahead"])
def test_pipelined_plain_steps(engine, expected, monkeypatch, on_cpu):
    monkeypatch.setattr(scoring, "on_cpu", lambda: on_cpu)
    got = reply(engine, PROMPT, drafter="none", max_tokens=LENGTH, **PENALTIES)
    assert got.token_ids == expected != mlx_lm_greedy(engine, PROMPT, max_tokens=LENGTH)


def test_trees_that_are_partly_rejected(engine, expected, monkeypatch):
    script = Scripted([*prompt_tokens(engine, PROMPT), *expected], wrong=[None, 3, 0], depth=6)
    use_drafter(monkeypatch, engine, script)
    got = reply(engine, PROMPT, budget=12, max_tokens=LENGTH, **PENALTIES)
    assert got.token_ids == expected
    assert got.tokens_per_pass > 3


def test_a_draft_model_is_penalised_as_the_target_is(engine, expected, tiny_llama):
    twin = {"drafter": "draft", "drafter_model": tiny_llama, "budget": 6}
    got = reply(engine, PROMPT, max_tokens=LENGTH, **twin, **PENALTIES)
    assert got.token_ids == expected
    assert got.accepted == got.drafted > 0


def test_sequences_in_a_batch_count_apart(engine, expected):
    batch = engine.batch()
    tickets = [batch.add(request(text, max_tokens=LENGTH, **PENALTIES)) for text in (PROMPT, "b")]
    rounds = play_out(batch)
    other = mlx_lm_greedy(engine, "b", max_tokens=LENGTH, **PENALTIES)
    assert [summarise(rounds[ticket]).token_ids for ticket in tickets] == [expected, other]


@pytest.mark.parametrize("drafter", ["none", "ngram"])
def test_a_sequence_that_rereads_its_text_keeps_its_counts(engine, expected, monkeypatch, drafter):
    batch, events = engine.batch(), []
    options = {"drafter": drafter, "max_tokens": LENGTH, **PENALTIES}
    survivor, longest = (batch.add(request(text, **options)) for text in (PROMPT, PROMPT * 3))
    for _ in range(12):
        events += batch.step()

    def out_of_memory(_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(engine.target, "score_together", out_of_memory)
        events += batch.step()
    while batch.busy:
        events += batch.step()
    assert [ticket for ticket, event in events if isinstance(event, HunchError)] == [longest]
    rounds = [event for ticket, event in events if ticket is survivor and isinstance(event, Round)]
    assert summarise(rounds).token_ids == expected


def test_the_benchmarks_peer_is_penalised_alike(engine, expected, tiny_llama):
    peer = Arm("none", peer=True)
    arms = peer, replace(Arm("draft", 3, tiny_llama), peer=True), Arm("none")
    sampling = Sampling(temperature=1, top_p=0, **PENALTIES)
    plan = BenchPlan((BenchPrompt("qa", PROMPT),), arms, max_tokens=LENGTH, sampling=sampling)
    runs = [event for event in run_bench(engine, plan) if isinstance(event, RunResult)]
    assert [run.token_ids for run in runs] == [expected] * 3
