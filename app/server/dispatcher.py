"""Carries requests from any thread into the engine's batch, and their rounds back."""

from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import NamedTuple

from app.server.api import Hear
from app.server.errors import ApiError, record_defect
from engine.batch import Batch, End, Event, Ticket
from engine.faults import UnexpectedError, explain
from engine.records import Notice, Round
from engine.request import Request
from models.errors import HunchError
from models.progress import OnProgress


class _Call(NamedTuple):
    request: Request
    cancelled: Callable[[], bool]
    hear: Hear


class Dispatcher:
    """`submit` and `wake` are for any thread; the rest is for the engine's."""

    def __init__(self, batch: Batch, on_notice: Callable[[Notice], None]) -> None:
        self._batch, self._on_notice = batch, on_notice
        self._inbox: SimpleQueue[_Call | None] = SimpleQueue()
        self._hearers: dict[Ticket, Hear] = {}
        self._stumbled = False

    @property
    def busy(self) -> bool:
        return self._batch.busy or not self._inbox.empty()

    def tell_limit(self) -> None:
        if limit := self._batch.limit:
            self._on_notice(Notice(f"Requests are answered one at a time, as {limit}."))

    def submit(self, request: Request, cancelled: Callable[[], bool], hear: Hear) -> None:
        self._inbox.put(_Call(request, cancelled, hear))

    def wake(self) -> None:
        """Make `work` return. A signal handler may call it."""
        self._inbox.put(None)

    def work(self) -> None:
        """Play one round, first waiting for a request if there is none."""
        if not self._batch.busy:
            self._admit(self._inbox.get())
        self._step()

    def generate(
        self, request: Request, cancelled: Callable[[], bool], on_progress: OnProgress
    ) -> Iterator[Round | Notice]:
        """`Engine.generate` for a chat, with the served requests streaming beside it."""
        ticket = self._batch.add(request, cancelled, on_progress)
        while True:
            for event in self._step(ticket):
                if isinstance(event, End):
                    return
                if isinstance(event, HunchError):
                    raise event
                yield event

    def _step(self, own: Ticket | None = None) -> list[Event]:
        """Pass on a round's events, but return those of `own`."""
        for _ in range(self._inbox.qsize()):  # a flood of arrivals must not stop the rounds
            self._admit(self._inbox.get())
        events = self._play()
        for ticket, event in events:
            if isinstance(event, UnexpectedError):
                record_defect(event)
            if ticket in self._hearers:
                self._deliver(ticket, event)
        return [event for ticket, event in events if ticket is own]

    def _admit(self, call: _Call | None) -> None:
        if call is None or call.cancelled():
            return
        try:
            self._hearers[self._batch.add(call.request, call.cancelled)] = call.hear
        except HunchError as error:
            call.hear(error)
        except Exception as error:  # noqa: BLE001 - a chat template can raise anything
            record_defect(error)
            call.hear(ApiError(500, str(explain(error))))

    def _play(self) -> list[tuple[Ticket, Event]]:
        try:
            events = self._batch.step()
        except Exception as error:
            if self._stumbled:
                raise
            # The batch has failed the requests that it was running, and can take new ones.
            record_defect(error)
            self._stumbled = True
            return []
        self._stumbled = False
        return events

    def _deliver(self, ticket: Ticket, event: Event) -> None:
        match event:
            case Round():
                self._hearers[ticket](event)
            case Notice():
                self._on_notice(event)
            case End():
                del self._hearers[ticket]
            case _:
                self._hearers[ticket](ApiError(500, str(event)))
