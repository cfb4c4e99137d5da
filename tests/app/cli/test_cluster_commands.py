"""The commands over two ranks, each in a process of its own, and their end when a rank is lost."""

import json
import os
import signal
import subprocess
import sys

import openai
import pytest

from tests.ranks import PATIENCE, STUDIO, Studio, write_even_model

ENDLESS = "--max-tokens", 30_000, "--temperature", 0
# On this signal rank 0 stops waiting its 15 seconds for a silent rank.
IMPATIENT = """import signal, engine.cluster.rank as rank
signal.signal(signal.SIGUSR1, lambda *_: setattr(rank, "SILENT_BEATS", 4))
"""
STOPPED = f"hunch: {STUDIO} has stopped; check its connection, and that it has memory to spare.\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_even_model(tmp_path_factory.mktemp("even"), max_position_embeddings=2**15)


@pytest.fixture
def studio(tmp_path):
    return Studio(tmp_path / "ssh")


@pytest.fixture
def start(studio, model):
    processes = []

    def start(*arguments, first=""):
        program = f"{first}from app.cli.commands import main; raise SystemExit(main())"
        options = *arguments, "--model", model, "--hostfile", studio.hostfile
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-c", program, *map(str, options)]
        environment = os.environ | studio.environment
        processes.append(
            subprocess.Popen(command, env=environment, text=True, process_group=0, **pipes)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()
    assert studio.has_ended()


def test_a_chat_outlasts_a_change_of_model_and_then_names_a_dead_rank(start, studio, model, hunch):
    options = "--json", "--max-tokens", 12, "--temperature", 0.8, "--seed", 1
    expected = json.loads(hunch("generate", "Hi", "--model", model, *options).out)["token_ids"]
    chat = start("chat", *options)
    print("Hi", f"/model {model}", "/retry", sep="\n", file=chat.stdin, flush=True)
    for _ in range(2):
        assert json.loads(chat.stdout.readline())["token_ids"] == expected
    os.kill(studio.pid, signal.SIGKILL)
    assert chat.wait(PATIENCE) == 2
    assert chat.stderr.read().endswith(f"Model: {model}.\n{STOPPED}")


def test_a_rank_that_falls_silent_leaves_the_text_and_one_line(start, studio):
    generate = start("generate", "Hi", *ENDLESS, first=IMPATIENT)
    generate.stdin.close()
    generate.stdin = None
    assert generate.stdout.read(1)
    generate.send_signal(signal.SIGUSR1)
    assert generate.stdout.read(50)
    os.kill(studio.pid, signal.SIGSTOP)
    assert generate.stdout.read().endswith("\n")
    assert generate.wait(PATIENCE) == 2
    (line,) = generate.stderr.read().splitlines()
    assert line.startswith(f"hunch: {STUDIO} has stopped answering")


def test_a_served_client_is_told_which_rank_died(start, studio):
    server = start("serve", "--port", 0, *ENDLESS)
    client = openai.OpenAI(base_url=server.stdout.readline().split()[-1], api_key="none")
    question = [{"role": "user", "content": "Hi"}]
    stream = client.chat.completions.create(model="any", messages=question, stream=True)
    next(chunk for chunk in stream if chunk.choices[0].delta.content)
    os.kill(studio.pid, signal.SIGKILL)
    with pytest.raises(openai.APIError, match=r"Rank 1 \(studio\) has stopped"):
        list(stream)
    assert server.wait(PATIENCE) == 2
    said = server.stderr.read()
    assert said.endswith(STOPPED) and "[ring]" not in said


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("generate", "Hi", "--ranks", 2, "--hostfile", "x"), "not allowed with"),
        (("chat", "--hostfile", "missing.json"), "Cannot read missing.json"),
        (("doctor", "--ranks", 99), "ranks"),
        (("bench", "--ranks", 2, "--peers"), "leave --peers out"),
    ],
)
def test_a_mistake_is_refused_before_any_rank_starts(hunch, arguments, said):
    result = hunch(*arguments)
    assert result.status == 2 and said in result.err
