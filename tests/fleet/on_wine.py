"""The Windows zip, unpacked outside the checkout and run under Wine. `.ci/windows` runs this."""

import json
import os
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest

from support import ROOT, TOKEN, environment, fetch, package, run, wait_for

NOTEPAD_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a space in its path, as most folders on Windows have."""
    parent = tmp_path_factory.mktemp("zip") / "My Programs"
    with zipfile.ZipFile(package(r"warpick-.+-windows-x86_64\.zip")) as archive:
        archive.extractall(parent)
    [root] = parent.iterdir()
    return root


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """The start of a command line that runs a Windows program, in a new Windows."""
    prefix = tmp_path_factory.mktemp("wine")
    # Wine is not to offer to download .NET or a browser engine.
    settings = ["WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree,mshtml=", f"WINEPREFIX={prefix}"]
    in_prefix = ["env", *settings]
    # Wine's services stay, and would hold open the output of whichever program started them.
    quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([*in_prefix, "wineserver", "--persistent"], check=True, **quietly)
    subprocess.run([*in_prefix, "wine", "wineboot", "--init"], check=True, timeout=300, **quietly)

    library = prefix / "drive_c/windows/system32/bcryptprimitives.dll"
    run("x86_64-w64-mingw32-gcc", "-shared", ROOT / "tests/fleet/wine_random.c", "-o", library)
    yield [*in_prefix, "wine"]
    run(*in_prefix, "wineserver", "--kill")


@pytest.fixture(scope="module")
def warpick(wine, folder):
    return [*wine, folder / "warpick.exe"]


@pytest.fixture
def finish(tmp_path):
    """Runs a command to a clean end, and returns what it said."""
    return lambda *command: run(*command, cwd=tmp_path, env=environment(tmp_path))


class Rig:
    """A miner on the CPU that has had a share accepted, and its pool."""

    def __init__(self, warpick, spawn):
        self.program = warpick[-1]
        terms = ["-a", "ethash", "--height=1", "--difficulty=20", "--listen=0"]
        self.pool = spawn(*warpick, "pool", *terms)
        address = self.pool.expect(r"(127\.0\.0\.1:\d+)\s")

        flags = ["-a", "ethash", "-o", address, "-u", "wallet", "-d", "cpu,cpu"]
        api = ["--api-bind=0", f"--api-token={TOKEN}"]
        self.miner = spawn(*warpick, "mine", *flags, *api, "--exit-after-last-pool")
        self.api = self.miner.expect(r"API at (http://\S+)\s")
        self.status_when(lambda status: status["shares"]["accepted"] > 0)

    def status_when(self, condition):
        def probe():
            status = json.loads(fetch(f"{self.api}/api/status"))
            return condition(status) and status

        return wait_for("a change in the status", probe)

    def pids(self):
        """Those of the watchdog and its child. Wine makes a Linux process of each."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                arguments = (process / "cmdline").read_text().replace("\\", "/").split("\0")
            except OSError:
                continue
            if arguments[0].endswith(str(self.program)) and arguments[1] == "mine":
                found.append(int(process.name))
        return found

    def child_pid(self):
        [child] = [pid for pid in self.pids() if pid != self.miner.child.pid]
        return child

    def wait_until_gone(self):
        wait_for("the end of both processes", lambda: not self.pids())


@pytest.fixture
def rig(warpick, spawn):
    rig = Rig(warpick, spawn)
    yield rig
    rig.miner.stop()
    rig.pool.stop()


def test_the_zip_is_complete(folder):
    libraries = {file.name for file in folder.glob("*.dll")}
    assert libraries == {"nvrtc64_120_0.dll", "nvrtc-builtins64_129.dll"}
    for name in ["README.md", "LICENSE-MIT", "LICENSE-APACHE", "docs/windows.md"]:
        assert (folder / name).is_file()
    assert "NVIDIA" in (folder / "LICENSE-NVRTC").read_text()
    assert "\nwin32job v" in (folder / "THIRD-PARTY-NOTICES").read_text()
    assert "mingw-w64" in (folder / "LICENSE-MINGW").read_text()


def test_the_demo_runs(warpick, finish):
    assert "the demo worked" in finish(*warpick, "demo", "-a", "ethash")


def test_a_kernel_compiles_with_the_shipped_nvrtc(warpick, finish):
    assert "sm_86" in finish(*warpick, "kernel", "-a", "kawpow", "--arch", "86")


@pytest.mark.parametrize("encoding", NOTEPAD_ENCODINGS)
def test_a_file_saved_by_notepad_reads_as_a_clean_one(warpick, folder, finish, tmp_path, encoding):
    clean = folder / "config/minimal.toml"
    saved = tmp_path / "saved.toml"
    saved.write_text(clean.read_text(), encoding, newline="\r\n")
    settings = finish(*warpick, "--dry-run", "-c", saved)
    assert "pool.example" in settings
    assert settings == finish(*warpick, "--dry-run", "-c", clean)


def test_the_batch_file_mines_only_once_it_is_filled_in(wine, folder, spawn, finish):
    script = (folder / "mine.bat").read_bytes()
    assert script.count(b"\n") == script.count(b"\r\n")
    as_shipped = spawn(*wine, "cmd", "/c", folder / "mine.bat", "--dry-run")
    as_shipped.expect("(put your own pool and wallet)")

    filled_in = folder / "filled in.bat"
    filled_in.write_bytes(script.replace(b"YOUR_WALLET", b"my_wallet"))
    assert 'user = "my_wallet"' in finish(*wine, "cmd", "/c", filled_in, "--dry-run")


def test_a_restart_keeps_the_counts_and_the_exit_status_and_leaves_no_orphan(rig):
    token = {"Authorization": f"Bearer {TOKEN}"}
    fetch(f"{rig.api}/api/devices/1/pause", method="POST", headers=token)
    before = rig.status_when(lambda status: status["devices"][1]["state"] == "paused")

    os.kill(rig.child_pid(), signal.SIGKILL)
    accepted = rig.status_when(lambda status: status["restarts"] == 1)["shares"]["accepted"]
    assert accepted >= before["shares"]["accepted"]
    after = rig.status_when(lambda status: status["shares"]["accepted"] > accepted)
    assert after["devices"][1]["state"] == "paused"

    rig.pool.stop()
    assert rig.miner.child.wait(60) == 6
    rig.wait_until_gone()


def test_a_killed_watchdog_leaves_no_miner(rig):
    assert len(rig.pids()) == 2
    rig.miner.child.kill()
    rig.wait_until_gone()


def test_ctrl_c_is_a_clean_stop(rig):
    # Wine turns SIGINT into the console's Ctrl-C.
    assert rig.miner.stop() == 0
    assert "stopped after" in rig.miner.log.read_text()
    rig.wait_until_gone()
