"""`python -m app.cli` is `hunch`, and so is the packaged app."""

import multiprocessing
import sys

from engine.cluster.channel import FOLLOW

if __name__ == "__main__":
    multiprocessing.freeze_support()  # the packaged app starts its engine by running itself

    if sys.argv[1:] == [FOLLOW]:  # and a cluster's other ranks too
        from engine.cluster.follower import follow

        follow()

    from app.cli.commands import main

    raise SystemExit(main())
