"""`hunch generate`: one reply to one prompt."""

import sys
from argparse import ArgumentParser, Namespace

from app.cli.options import add_shared_options, read_options, typed_text
from app.cli.runner import Runner
from app.cli.terminal import INTERRUPTED
from engine.request import Message
from models.errors import HunchError
from models.text_files import read_text_stream

SUMMARY = "Print one reply to a prompt."


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s PROMPT [options]"
    parser.add_argument("prompt", type=typed_text, metavar="PROMPT", help="- reads standard input")
    add_shared_options(parser)


def run(arguments: Namespace) -> int:
    options = read_options(arguments)
    request = options.request([Message("user", read_prompt(arguments), options.attachments)])
    summary = Runner(options).reply(request)
    return INTERRUPTED if summary is None or summary.finish_reason == "cancelled" else 0


def read_prompt(arguments: Namespace) -> str:
    if arguments.prompt != "-":
        return str(arguments.prompt)
    if sys.stdin is None:
        raise HunchError("Standard input is closed; give the prompt as an argument.")
    return read_text_stream(sys.stdin.buffer, "Standard input")
