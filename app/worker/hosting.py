"""The server inside the engine's process, on the weights that the chat uses."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from app.server.api import Api
from app.server.dispatcher import Dispatcher
from app.server.records import Defaults, Listening, Offering
from app.server.server import Server
from app.worker.awake import stay_awake
from app.worker.protocol import Event, Serve
from engine.engine import Engine
from engine.request import Speculation


class Hosting:
    """Outlives each server, since stopped requests need a last round to leave the batch."""

    def __init__(self, engine: Engine, send: Callable[[int, Event], None]) -> None:
        self._send = send
        self._offering = Offering(engine.info, engine.tool_format, Defaults())
        self.dispatcher = Dispatcher(engine.batch(), lambda notice: send(self._job, notice))
        self._job = -1
        self._server: Server | None = None
        self._switching = threading.Lock()

    def start(self, job: int, command: Serve, cancelled: Callable[[], bool]) -> None:
        with self._switching:
            if cancelled():  # under the lock, or its `stop` could pass before there is a server
                return
            listener = command.endpoint.bind()
            self.guess_with(command.speculation)
            api = Api(self._offering, self.dispatcher.submit, lambda event: self._send(job, event))
            self._job, self._server = job, Server(api, command.endpoint, listener)
            self._rest = stay_awake()
            self._send(job, Listening(self._server.url))
            self.dispatcher.tell_limit()

    def stop(self, job: int) -> None:
        """From any thread, so that the port closes at once whatever the engine is doing."""
        with self._switching:
            if self._server and job == self._job:
                self._server.stop()
                self._server = None
                self._rest()

    def guess_with(self, speculation: Speculation) -> None:
        self._offering.defaults = replace(self._offering.defaults, speculation=speculation)

    def alone(
        self, doing: str, work: Iterable[Event], cancelled: Callable[[], bool]
    ) -> Iterator[Event]:
        """Finish the requests under way, and turn new ones away until `work` is done."""
        self._turn_away(f"Hunch is {doing}; try again when that has ended.")
        try:
            while self.dispatcher.busy and not cancelled():
                self.dispatcher.work()
            if not cancelled():
                yield from work
        finally:
            self._turn_away(None)

    def _turn_away(self, reason: str | None) -> None:
        with self._switching:
            if self._server:
                self._server.api.unavailable = reason
