"""Rigs on this machine, each with its own files, its own processes and its own systemd."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support import ROOT, run, wait_for

NAMESPACES = ["--mount", "--pid", "--cgroup", "--uts"]


def own_cgroup():
    mounts = run("findmnt", "--types", "cgroup2", "--noheadings", "--output", "TARGET")
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    [path] = [line.removeprefix("0::/") for line in lines if line.startswith("0::")]
    return Path(mounts.split()[0]) / path


class Rig:
    def __init__(self, name, systemd_pid):
        self.name = name
        self.enter = ["nsenter", f"--target={systemd_pid}", *NAMESPACES]
        self.root = Path(f"/proc/{systemd_pid}/root")

    def run(self, *command):
        return run(*self.enter, *command)

    def file(self, path):
        return self.root / path.lstrip("/")


@contextmanager
def booted(name, folder, shared):
    """`shared` is a folder that the rig has at the same path."""
    # Each systemd takes the cgroup that it is started in for the whole machine.
    cgroup = own_cgroup() / f"warpick-test-{os.getpid()}-{name}"
    cgroup.mkdir()
    join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
    boot = [ROOT / "tests/fleet/boot-rig", name, folder, shared]
    unshare = subprocess.Popen([*join, "unshare", *NAMESPACES, "--kill-child", *boot])
    children = Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children")
    try:
        rig = Rig(name, wait_for("the first process", lambda: children.read_text().strip()))
        wait_for("systemd", rig.file("/run/systemd/private").exists)
        yield rig
    finally:
        unshare.kill()
        unshare.wait()
        events = cgroup / "cgroup.events"
        wait_for("the rig's end", lambda: "populated 0" in events.read_text())
        for inner, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(inner)
