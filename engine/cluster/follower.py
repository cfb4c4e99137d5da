"""A rank other than 0: it joins the group, and then carries out rank 0's plans."""

import time
from typing import NoReturn

import mlx.core as mx

from engine.cluster import group, handshake, plans
from engine.cluster.channel import Channel
from models.base.faults import explain

# When one rank dies the others' exchanges fail too, and rank 0 must learn of the death first.
BLAME_SECONDS = 2


def follow() -> NoReturn:
    channel = Channel(mx.get_active_memory)
    try:
        _carry_out_plans(channel, handshake.as_follower(channel))
    except group.GroupError as error:
        channel.refuse(str(error))
    except Exception as error:  # noqa: BLE001 - the process's outer boundary
        time.sleep(BLAME_SECONDS)
        channel.fail(str(explain(error)))
    while True:  # until rank 0 ends it; MLX's own exit may wait for an exchange
        channel.receive()


def _carry_out_plans(channel: Channel, joined: mx.distributed.Group) -> NoReturn:
    from engine.cluster.steps import Steps  # late: it takes seconds, and a host must answer soon

    steps, busy = Steps(joined, channel), False
    while True:
        if not busy:
            channel.receive()
        plan = plans.receive(joined)
        steps.carry_out(plan)
        busy = plan.busy


if __name__ == "__main__":
    follow()
