"""Rank 0's side of a cluster: it starts the followers, sends them plans, and watches them."""

import atexit
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NoReturn

import mlx.core as mx

from engine.cluster import group, plans
from engine.cluster.channel import BEAT_SECONDS
from engine.cluster.hosts import Hosts
from engine.cluster.plans import Plan, Step
from engine.cluster.rank import Rank
from engine.records import RankState
from models.base.errors import HunchError
from models.base.faults import explain

START_SECONDS = 20  # for every host to answer
IMPORT_SECONDS = 60  # for a follower to be ready for its first plan
STALL_SECONDS = 25  # that an exchange may take, beyond what its work is allowed
BLAME_SECONDS = 4  # after an exchange has failed, for the rank at fault to show


class Cluster:
    """A process can have one, once. It outlasts the models that are loaded on it.

    MLX cannot break off an exchange with a rank that has gone: the engine's thread is stuck for
    good. So `on_lost` is called on another thread, and must end the process.
    """

    def __init__(self, hosts: Hosts, on_lost: Callable[[HunchError], NoReturn]) -> None:
        self.hosts, self._on_lost = hosts, on_lost
        self.is_busy = False
        self.sends_models = False  # for the doctor, whose tiny ones no other machine has
        self._unsent: deque[Step] = deque()  # a collected cache adds to it, on any thread
        self._followers_wait = False  # in the group, where waiting takes a whole core
        self._beats_left = math.inf  # for the exchange under way
        self._failure: HunchError | None = None  # of rank 0's own
        self._closed = threading.Event()
        self._ranks = [Rank(hosts, number) for number in range(1, len(hosts))]
        atexit.register(self.close)
        threading.Thread(target=self._beat, daemon=True).start()
        try:
            self._facts = self._greet()
            self.group = self._connect()
        except BaseException:
            self.close()
            raise
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def key(self) -> list[Any]:
        """All that moves a timing."""
        return [repr(asdict(self.hosts)), [facts.device for facts in self._facts]]

    def states(self) -> tuple[RankState, ...]:
        """For any thread."""
        held = mx.get_active_memory(), *(rank.held for rank in self._ranks)
        each = zip(self.hosts.hosts, self._facts, held, strict=True)
        return tuple(RankState(host.ssh, f.device, f.memory, nbytes) for host, f, nbytes in each)

    def post(self, *step: Any) -> None:
        """Add a step that needs no exchange to the next plan."""
        self._unsent.append(list(step))

    def set_busy(self, busy: bool) -> None:
        self.is_busy = busy
        if not busy and (self._followers_wait or self._unsent):
            self.flush()

    def flush(self, seconds: float = 0) -> None:
        with self.exchanging(seconds):
            pass

    @contextmanager
    def exchanging(self, seconds: float) -> Iterator[None]:
        """Send the plan so far. Inside, rank 0 does its own part, which may take that long."""
        steps = [self._unsent.popleft() for _ in range(len(self._unsent))]
        if self._closed.is_set():
            raise HunchError("The other ranks have been stopped; start Hunch again.")
        self._beats_left = (STALL_SECONDS + seconds) / BEAT_SECONDS
        try:
            for rank in () if self._followers_wait else self._ranks:
                rank.tell()
            self._followers_wait = self.is_busy
            plans.send(Plan(steps, self.is_busy), self.group)
            yield
        except Exception as error:  # noqa: BLE001 - after any, the ranks are out of step
            time.sleep(BLAME_SECONDS)
            self._failure = HunchError(f"{self.hosts.name(0)} failed. {explain(error)}")
            threading.Event().wait()
        except BaseException:
            self.close()
            raise
        finally:
            self._beats_left = math.inf

    @contextmanager
    def asking(self, *step: Any) -> Iterator[list[Any]]:
        """Inside, rank 0 does its own part. Afterwards the list holds the followers' answers."""
        self.post(*step)
        self.flush(IMPORT_SECONDS)
        answers: list[Any] = []
        try:
            yield answers
        except Exception:
            self._answers()  # or they would be taken for the next step's
            raise
        answers += self._answers()

    def time_exchange(self) -> float:
        self.post("time_exchanges")
        with self.exchanging(IMPORT_SECONDS):
            return plans.time_exchanges(self.group)

    def close(self) -> None:
        self._closed.set()
        for rank in self._ranks:
            rank.stop()

    def _greet(self) -> list[group.Facts]:
        own = group.facts()
        theirs = [group.Facts(*said[:3]) for said in self._answers(START_SECONDS)]
        for rank, facts in zip(self._ranks, theirs, strict=True):
            for ours, other in zip(own.versions, facts.versions, strict=False):
                if ours != other:
                    raise HunchError(
                        f"{rank.name} has {other}, but this machine has {ours}; "
                        "install the same version of Hunch on both."
                    )
        return [own, *theirs]

    def _connect(self) -> mx.distributed.Group:
        """The counterpart of `_connect` in follower.py."""
        hosts, backend = self.hosts, group.backend_of(self.hosts)
        os.environ.update(variable.partition("=")[::2] for variable in hosts.envs)
        with self._as_rank_0(), group.listening(hosts.listens_on(0), backend) as own:
            self._tell(lambda rank: [hosts.listens_on(rank), backend])
            addresses = [own, *self._answers(group.REACH_SECONDS)]
            self._tell(lambda rank: addresses[hosts.connects_to(rank)])
            group.reach(addresses[hosts.connects_to(0)])
            self._answers(2 * group.REACH_SECONDS)
        self._tell(lambda _: None)
        self._answers(group.REACH_SECONDS)  # all have stopped listening
        self._tell(lambda rank: group.settings(hosts, addresses, rank))
        with self._as_rank_0():
            joined = group.join(group.settings(hosts, addresses, 0))
        self._answers(group.JOIN_SECONDS + 1)
        return joined

    @contextmanager
    def _as_rank_0(self) -> Iterator[None]:
        try:
            yield
        except group.GroupError as error:
            raise HunchError(f"{self.hosts.name(0)} {error}") from error

    def _tell(self, message_for: Callable[[int], object]) -> None:
        for number, rank in enumerate(self._ranks, start=1):
            rank.tell(message_for(number))

    def _answers(self, seconds: float = math.inf) -> list[Any]:
        deadline = time.monotonic() + seconds
        answers, refusals = [], []
        for rank in self._ranks:
            try:
                answers.append(rank.answer(deadline))
            except HunchError as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]
        return answers

    def _beat(self) -> None:
        while not self._closed.wait(BEAT_SECONDS):
            self._beats_left -= 1
            for rank in self._ranks:
                rank.beat()

    def _watch(self) -> None:
        while not self._closed.wait(BEAT_SECONDS):
            if (error := self._problem()) and not self._closed.is_set():
                for rank in self._ranks:
                    rank.stop()
                self._on_lost(error)

    def _problem(self) -> HunchError | None:
        problems = [*(rank.problem() for rank in self._ranks), self._failure]
        if self._beats_left < 0:
            names = ", ".join(host.ssh for host in self.hosts.hosts)
            problems.append(HunchError(f"The link between {names} has stalled; check the cables."))
        return next(filter(None, problems), None)
