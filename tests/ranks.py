"""A second "Mac" on this machine: an `ssh` that runs its command here, in its own environment."""

import json
import os
import shlex
import subprocess
import time

from tests import tiny

STUDIO = "Rank 1 (studio)"
PATIENCE = 120
# Two ranks can share these.
EVEN = {
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "linear_num_value_heads": 4,
    "linear_num_key_heads": 2,
    "moe_intermediate_size": 64,
}


def write_even_model(folder, family="llama", **options):
    return tiny.write_model(folder, family, **(EVEN | options))


class Studio:
    """`first` is shell code that runs on logging in. Put `environment` in rank 0's."""

    def __init__(self, folder, first="", ip="127.0.0.1", **variables):
        folder.mkdir(exist_ok=True)
        self._pid_file = folder / "pid"
        exports = "".join(f"export {k}={shlex.quote(str(v))}\n" for k, v in variables.items())
        pid = f"echo $$ > {shlex.quote(str(self._pid_file))}"
        (folder / "ssh").write_text(f'#!/bin/bash\n{pid}\n{exports}{first}\neval "${{@: -1}}"\n')
        (folder / "ssh").chmod(0o755)
        self.environment = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
        self.hostfile = folder / "hosts.json"
        hosts = [{"ssh": "macbook", "ips": ["127.0.0.1"]}, {"ssh": "studio", "ips": [ip]}]
        self.hostfile.write_text(json.dumps(hosts))

    @property
    def pid(self):
        return int(self._pid_file.read_text())

    def has_ended(self):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            state = subprocess.run(["ps", "-o", "stat=", "-p", str(self.pid)], capture_output=True)
            if state.stdout.strip()[:1] in (b"", b"Z"):
                return True
            time.sleep(0.1)
        return False
