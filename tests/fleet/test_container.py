"""The image, built and run by Podman, and the manifest that runs it on Kubernetes.

No registry is asked. The base has this machine's C and C++ libraries and its shell, and nothing else.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError

import pytest
import yaml

from support import DIST, PACKAGING, TOKEN, fetch, free_port, post, run, wait_for

MANIFEST = PACKAGING / "container/daemonset.yml"
PROGRAMS = ["/bin/sh", "/usr/bin/install", "/bin/sleep"]
# What NVRTC and the program ask for, besides what those do.
LIBRARIES = [
    "libdl.so.2",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
    "libstdc++.so.6",
    "libgcc_s.so.1",
]
LOCKED_DOWN = ["--read-only", "--read-only-tmpfs=false", "--cap-drop=all"]
# Each run ends at once, and leaves a program behind that ends a moment later.
HOOK = '#!/bin/sh\n(sleep 0.2; echo "$1" >>/var/lib/warpick/orphans) &\n'


def make_base(folder):
    files = set(PROGRAMS) | {f"/lib/x86_64-linux-gnu/{name}" for name in LIBRARIES}
    files |= set(re.findall(r"(/\S+) \(0x", run("ldd", *PROGRAMS)))
    run("tar", "--create", "--dereference", "--file", folder / "base.tar", *files)
    return folder / "base.tar"


@pytest.fixture(scope="module")
def podman(tmp_path_factory):
    """The start of a command line, with a store of its own that has the image."""
    folder = tmp_path_factory.mktemp("podman")
    podman = ["podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]
    podman += [f"--{part}={folder / part}" for part in ["root", "runroot", "tmpdir"]]
    run(*podman, "import", make_base(folder), "localhost/base")
    recipe = [f"--file={PACKAGING}/container/Containerfile", "--build-arg=BASE=localhost/base"]
    flags = ["--pull=never", "--isolation=chroot", "--layers=false", "--tag=warpick"]
    run(*podman, "build", *flags, *recipe, DIST)
    yield podman
    run(*podman, "rm", "--all", "--force", "--time=0")


@pytest.fixture(scope="module")
def start(podman, stub_drivers, tmp_path_factory):
    """The start of a command line that runs the image on a stub card."""
    stubs = tmp_path_factory.mktemp("stubs")
    shutil.copytree(stub_drivers, stubs, dirs_exist_ok=True)
    (stubs / "hook").write_text(HOOK)
    for path in [stubs, stubs / "hook"]:
        path.chmod(0o755)
    variables = ["LD_LIBRARY_PATH=/stubs", "STUB_FAULTS=/stubs", "WARPICK_NVML=/stubs/nvml.so"]
    variables += ["STUB_CARDS=86:8192", "STUB_MINES=1", "WARPICK_LOCK_SETTINGS=1"]
    flags = ["--network=host", f"--volume={stubs}:/stubs:ro"]
    # Podman's usual limits are above what a test machine may allow.
    flags += ["--ulimit=nofile=1024", "--ulimit=nproc=1024"]
    flags += [*LOCKED_DOWN, *[f"--env={each}" for each in variables]]
    return [*podman, "run", *flags]


def status(miner):
    return json.loads(fetch(miner.url("api/status")))


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [child for file in lists for child in file.read_text().split()]


def test_it_has_no_pool_of_its_own(start):
    done = subprocess.run([*start, "warpick"], capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "no pool is given" in done.stderr


def test_it_mines_from_the_environment_as_the_first_process_without_root(
    podman, start, start_pool, spawn
):
    pool = start_pool(algo="ethash", difficulty=1)
    settings = ["WARPICK_ALGO=ethash", f"WARPICK_URL={pool.address}", "WARPICK_USER=wallet.box"]
    flags = ["--name=miner", "--volume=state:/var/lib/warpick"]
    arguments = ["--api-bind=0", "--on-event=/stubs/hook", "--variant=flight4x4"]
    miner = spawn(*start, *flags, *[f"--env={each}" for each in settings], "warpick", *arguments)
    miner.address = miner.expect(r"API at http://(\S+)\s")

    def has_mined():
        now = status(miner)
        return now["shares"]["accepted"] > 0 and now["energy"] and now["worker"] == "box"

    wait_for("a share and the energy", has_mined)
    pid = run(*podman, "inspect", "--format={{.State.Pid}}", "miner").strip()
    facts = Path(f"/proc/{pid}/status").read_text()
    assert re.search(r"NSpid:.*\t1\n", facts) and "Uid:\t65532" in facts

    state = Path(run(*podman, "volume", "inspect", "--format={{.Mountpoint}}", "state").strip())
    wait_for("an orphan's end", (state / "orphans").exists)
    wait_for("the miner to be its only child", lambda: len(children_of(pid)) == 1)

    run(*podman, "stop", "--time=30", "miner")
    assert miner.child.wait(30) == 0
    assert "Read-only" not in miner.log.read_text()
    assert json.loads((state / "energy.json").read_text())["cards"]


def test_the_manifest_fits_the_schema_of_kubernetes():
    validate = Path(sys.executable).with_name("kubernetes-validate")
    assert "passed for resource daemonset/warpick" in run(validate, "--strict", MANIFEST)


def test_the_manifest_s_probes_pass_with_no_pool_and_during_a_pause(start, spawn, tmp_path):
    [container] = yaml.safe_load(MANIFEST.read_text())["spec"]["template"]["spec"]["containers"]
    arguments = [word.replace("0.0.0.0:4067", "127.0.0.1:0") for word in container["args"]]
    text = f"algo = 'ethash'\nuser = 'W'\nurl = '127.0.0.1:{free_port()}'\n"
    (tmp_path / "farm.toml").write_text(text)
    tmp_path.chmod(0o755)
    flags = [f"--volume={tmp_path}:/etc/warpick:ro", f"--env=WARPICK_API_TOKEN={TOKEN}"]
    miner = spawn(*start, *flags, "warpick", *arguments)
    miner.address = miner.expect(r"API at http://(\S+)\s")
    probes = [value["httpGet"]["path"] for key, value in container.items() if key.endswith("Probe")]
    assert probes

    def check_probes():
        with pytest.raises(HTTPError):
            fetch(miner.url("health"))
        for path in probes:
            fetch(miner.url(path.lstrip("/")))

    wait_for("the outage", lambda: status(miner)["health"]["level"] == "error")
    check_probes()
    post(miner.url("api/pause"))
    wait_for("the pause", lambda: status(miner)["devices"][0]["paused_by_user"])
    check_probes()
