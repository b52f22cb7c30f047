"""The tarball and the .deb, unpacked outside the checkout."""

import gzip

import pytest

from support import ROOT, environment, package, run

DOCUMENTS = ["README.md", "LICENSE-MIT", "LICENSE-APACHE", "docs/fleets.md"]
UNIT = "lib/systemd/system/warpick.service"


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    run("tar", "-xzf", package(r"warpick-.+-linux-x86_64\.tar\.gz"), "-C", folder)
    [root] = folder.iterdir()
    return root


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    root = tmp_path_factory.mktemp("deb")
    run("dpkg-deb", "--raw-extract", package(r"warpick_.+_amd64\.deb"), root)
    return root


@pytest.fixture(params=[("tarball", "warpick"), ("deb", "usr/bin/warpick")], ids=lambda p: p[0])
def program(request):
    kind, path = request.param
    program = request.getfixturevalue(kind) / path
    assert not program.resolve().is_relative_to(ROOT)
    return program


def test_the_demo_runs(program, tmp_path):
    assert "the demo worked" in run(program, "demo", cwd=tmp_path, env=environment(tmp_path))


def test_a_kernel_compiles_with_the_shipped_nvrtc(program, tmp_path):
    # The loader says which libraries it starts, so an NVRTC elsewhere cannot stand in.
    variables = environment(tmp_path, LD_DEBUG="libs")
    output = run(program, "kernel", "-a", "kawpow", "--arch", "86", cwd=tmp_path, env=variables)
    beside = program.resolve().parent
    for library in ["libnvrtc.so.12", "libnvrtc-builtins.so.12.9"]:
        assert f"calling init: {beside / library}" in output
    assert "sm_86" in output
    assert "NVIDIA" in (beside / "LICENSE-NVRTC").read_text()


def assert_complete(documents, completions, manual):
    assert all((documents / name).is_file() for name in DOCUMENTS)
    notices = (documents / "THIRD-PARTY-NOTICES").read_text()
    assert "\ntokio v" in notices and "Tokio Contributors" in notices
    assert "\nuPlot v" in notices and "Leon Sorokin" in notices
    assert "proptest" not in notices, "only the tests use that crate"
    assert list(documents.glob("config/*.toml"))
    assert ["api-bind" in file.read_text() for file in completions] == [True] * 3
    assert ".TH" in manual


def test_the_tarball_is_complete(tarball):
    assert_complete(tarball, tarball.glob("completions/*"), (tarball / "warpick.1").read_text())


def test_the_deb_is_complete(deb):
    share = deb / "usr/share"
    manual = gzip.decompress((share / "man/man1/warpick.1.gz").read_bytes()).decode()
    assert_complete(share / "doc/warpick", share.glob("*/*completions*/*"), manual)


def test_the_deb_starts_nothing(deb):
    assert not list(deb.rglob("*.wants"))
    lines = (deb / "DEBIAN/postinst").read_text().splitlines()
    assert [line.split()[1] for line in lines if "systemctl" in line] == ["daemon-reload"]


def test_systemd_passes_the_unit(deb, tmp_path):
    # systemd wants the program to exist, and only warns of a setting that it does not know.
    unit = tmp_path / "warpick.service"
    unit.write_text((deb / UNIT).read_text().replace("ExecStart=", f"ExecStart={deb}"))
    assert "warpick" not in run("systemd-analyze", "verify", "--man=no", unit)


def test_systemd_passes_the_drop_in_for_card_settings(deb, tmp_path):
    unit = tmp_path / "warpick.service"
    unit.write_text((deb / UNIT).read_text().replace("ExecStart=", f"ExecStart={deb}"))
    shipped = deb / "usr/share/doc/warpick/packaging/systemd/card-settings.conf"
    drop_in = tmp_path / "warpick.service.d" / shipped.name
    drop_in.parent.mkdir()
    drop_in.write_text(shipped.read_text())
    assert "warpick" not in run("systemd-analyze", "verify", "--man=no", unit)
