"""The role, run by Ansible against three rigs with the .deb, its service and stub cards.

The tests are one story, and each starts where the one before it has ended.
"""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from rigs import booted
from support import PACKAGING, environment, fetch, free_port, package, run

TOOLS = Path(sys.executable).parent
NAMES = ["rig1", "rig2", "rig3"]
# With all that a shell or systemd could take for more than text.
TOKEN = 'it\'s a $ecret "token" \\n `id` #1'
# Ansible also runs a rig's `shell` tasks by this, when it is in the rig already.
SHELL = """#!/bin/sh
[ "$(uname -n)" = {name} ] || exec {enter} /bin/sh "$@"
exec /bin/sh "$@"
"""


class Farm:
    def __init__(self, folder, rigs):
        self.folder = folder
        self.rigs = rigs
        self.ports = {rig.name: free_port() for rig in rigs}

    def write_inventory(self):
        """Each rig is reached by a shell that enters it, where a real one is reached by SSH."""
        hosts = {}
        for rig in self.rigs:
            shell = self.folder / f"shell-of-{rig.name}"
            shell.write_text(SHELL.format(name=rig.name, enter=" ".join(rig.enter)))
            shell.chmod(0o755)
            hosts[rig.name] = {"ansible_shell_executable": str(shell), "port": self.ports[rig.name]}
        stubs = {"LD_LIBRARY_PATH": "/opt/stubs", "STUB_FAULTS": "/opt/stubs", "STUB_MINES": 1}
        stubs |= {"STUB_CARDS": "86:8192", "WARPICK_LOCK_SETTINGS": 1}
        variables = {
            "ansible_connection": "local",
            "ansible_become": False,
            "ansible_python_interpreter": str(Path(sys.executable).resolve()),
            "ansible_remote_tmp": str(self.folder / "tmp"),
            "warpick_package": str(package(r"warpick_.+_amd64\.deb")),
            "warpick_config": "farm.toml",
            "warpick_wait_seconds": 60,
            "warpick_api": "127.0.0.1:{{ port }}",
            "warpick_secrets": {"WARPICK_API_TOKEN": TOKEN, "PORT": "{{ port }}", **stubs},
        }
        inventory = {"rigs": {"hosts": hosts, "vars": variables}}
        (self.folder / "inventory.json").write_text(json.dumps(inventory))

    def roll_out(self, pool, *flags, more=""):
        """Returns Ansible's exit status, and what it has printed."""
        text = "api_bind = '${PORT}'\nworker = '${HOSTNAME}'\nvariant = 'flight4x4'\n"
        text += f"algo = 'ethash'\nuser = 'W'\nurl = '{pool}'\n{more}"
        (self.folder / "farm.toml").write_text(text)
        done = subprocess.run(
            [TOOLS / "ansible-playbook", "-i", "inventory.json", "farm.yml", *flags],
            cwd=self.folder,
            env=environment(self.folder, LC_ALL="C.UTF-8"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            check=False,
        )
        print(done.stdout)
        assert 'ecret "token' not in done.stdout
        return done.returncode, done.stdout

    def statuses(self):
        return [json.loads(fetch(f"http://127.0.0.1:{n}/api/status")) for n in self.ports.values()]

    def pools_in_use(self):
        pools = [status["pools"][0] for status in self.statuses()]
        return [pool["url"].removeprefix("stratum+tcp://") for pool in pools if pool["connected"]]

    def starts(self):
        """Each rig's service and its miner, which stay the same until one is restarted."""
        ask = ["systemctl", "show", "--property=InvocationID", "warpick"]
        restarts = [status["restarts"] for status in self.statuses()]
        return [rig.run(*ask) for rig in self.rigs], restarts

    def files(self):
        folders = [rig.file("/etc/warpick") for rig in self.rigs]
        return [{file.name: file.read_text() for file in each.iterdir()} for each in folders]


@pytest.fixture(scope="module")
def farm(tmp_path_factory, stub_drivers):
    folder = tmp_path_factory.mktemp("farm")
    shutil.copytree(PACKAGING / "ansible", folder, dirs_exist_ok=True)
    with ExitStack() as stack:
        rigs = [stack.enter_context(booted(n, tmp_path_factory.mktemp(n), folder)) for n in NAMES]
        for rig in rigs:
            shutil.copytree(stub_drivers, rig.file("/opt/stubs"))
            rig.file("/opt/stubs").chmod(0o755)
        farm = Farm(folder, rigs)
        farm.write_inventory()
        yield farm
        for rig in rigs:
            print(rig.run("sh", "-c", "tail -n 20 /var/log/miner.log || true"))


@pytest.fixture(scope="module")
def pools(start_pool):
    return [start_pool(algo="ethash", difficulty=1e12).address for _ in range(2)]


def test_ansible_lint_passes(tmp_path):
    shutil.copytree(PACKAGING / "ansible", tmp_path / "ansible")
    variables = environment(tmp_path, LC_ALL="C.UTF-8")
    variables["PATH"] = f"{TOOLS}:{variables['PATH']}"
    flags = ["--offline", "--strict", "--profile=production"]
    run("ansible-lint", *flags, cwd=tmp_path / "ansible", env=variables)


def test_the_first_run_installs_and_starts_the_service_without_privileges(farm, pools):
    # All at once, which is quicker.
    assert farm.roll_out(pools[0], "-e", "warpick_batches=3")[0] == 0
    assert farm.pools_in_use() == [pools[0]] * 3
    assert [status["worker"] for status in farm.statuses()] == NAMES
    for rig in farm.rigs:
        assert rig.run("systemctl", "is-enabled", "warpick") == "enabled\n"
        assert rig.file("/etc/warpick/warpick.env").stat().st_mode & 0o777 == 0o600
        assert rig.file("/var/lib/private/warpick/cards.json").stat().st_uid != 0


def test_a_second_run_changes_nothing(farm, pools):
    before = farm.starts(), farm.files()
    status, output = farm.roll_out(pools[0], "-e", "warpick_batches=3")
    assert status == 0
    assert re.findall(r"changed=(\d+)", output) == ["0"] * 3
    assert (farm.starts(), farm.files()) == before


def test_a_new_pool_reaches_all_three_with_no_restart(farm, pools):
    before = farm.starts()
    assert farm.roll_out(pools[1])[0] == 0
    assert farm.pools_in_use() == [pools[1]] * 3
    assert farm.starts() == before


def test_a_mistyped_pool_is_taken_back_and_the_run_stops(farm, pools):
    before = farm.starts(), farm.files()
    reloads = [status["reloads"] for status in farm.statuses()]
    mistyped = f"127.0.0.1:{free_port()}"
    status, output = farm.roll_out(mistyped, "-e", "warpick_wait_seconds=3")
    assert status != 0
    assert f"{mistyped} is not mined" in " ".join(output.split())

    farm.rigs[0].run("warpick", "ctl", "wait", "--timeout=60", f"127.0.0.1:{farm.ports['rig1']}")
    assert farm.pools_in_use() == [pools[1]] * 3
    assert (farm.starts(), farm.files()) == before
    assert [status["reloads"] for status in farm.statuses()][1:] == reloads[1:]


def test_a_file_that_the_rig_refuses_is_taken_back_with_the_reason(farm, pools):
    before = farm.starts(), farm.files()
    # It passes the check, but these rigs may set no card.
    status, output = farm.roll_out(pools[1], more="pl = 150\n")
    assert status != 0
    assert "WARPICK_LOCK_SETTINGS is set" in " ".join(output.split())
    assert (farm.starts(), farm.files()) == before
