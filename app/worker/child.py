"""The engine's process. Jobs run in order on its main thread, which alone touches MLX."""

import os
import signal
import threading
import traceback
from collections.abc import Iterable
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import TYPE_CHECKING

from app.worker.awake import stay_awake
from app.worker.protocol import AskCosts, Cancel, Command, Done, Event, Failed, Load, Shed
from engine.request import Request, Speculation
from engine.train.job import TrainingJob
from models.errors import ContextFullError, HunchError

if TYPE_CHECKING:
    from engine.engine import Engine


def serve(commands: Connection, events: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C in a terminal is for the window
    Worker(commands, events).run()


class Worker:
    _engine: "Engine"

    def __init__(self, commands: Connection, events: Connection) -> None:
        self._commands = commands
        self._events = events
        self._queue: SimpleQueue[tuple[int, Command]] = SimpleQueue()
        self._cancelled: set[int] = set()
        self._sending = threading.Lock()  # downloads report from threads of their own
        self._job = 0

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            self._job, command = self._queue.get()
            rest = stay_awake()
            outcome = self._attempt(command)
            rest()
            self._send(outcome)
            if isinstance(command, Load) and isinstance(outcome, Failed):
                return

    def _listen(self) -> None:
        """Read ahead of the work, so that a Cancel overtakes it."""
        while True:
            try:
                job, command = self._commands.recv()
            except (EOFError, OSError):
                os._exit(0)  # the window is gone: do not hold a model's memory for nobody
            if isinstance(command, Cancel):
                self._cancelled.add(job)
            else:
                self._queue.put((job, command))

    def _attempt(self, command: Command) -> Done | Failed:
        try:
            for event in self._perform(command):
                self._send(event)
        except HunchError as error:
            return Failed(str(error), context_full=isinstance(error, ContextFullError))
        except Exception as error:  # noqa: BLE001 - the process's outer boundary
            traceback.print_exc()
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            return Failed(f"The engine met an unexpected error ({cause}); try again.")
        return Done()

    def _perform(self, command: Command) -> Iterable[Event]:
        # The imports are late because the window imports this module, and must stay free of MLX.
        match command:
            case Load(model, kv_bits):
                from engine.engine import Engine

                self._engine = Engine(model, kv_bits=kv_bits, on_progress=self._send)
                return [self._engine.info]
            case _ if self._is_cancelled():
                return []
            case Speculation():
                return self._engine.prepare(command)
            case Request():
                return self._engine.generate(command, self._is_cancelled)
            case TrainingJob():
                return self._engine.train(command, self._is_cancelled)
            case AskCosts():
                return [self._engine.costs()]
            case Shed():
                return filter(None, [self._engine.shed()])
            case _:
                from engine.bench.run import run_bench

                return run_bench(self._engine, command, self._is_cancelled)

    def _is_cancelled(self) -> bool:
        return self._job in self._cancelled

    def _send(self, event: Event) -> None:
        with self._sending:
            self._events.send((self._job, event))
