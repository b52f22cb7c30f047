"""Pools and miners that last as long as a test file."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import TOKEN, Process


@pytest.fixture(scope="session")
def warpick():
    return Path(os.environ["WARPICK_BIN"]).resolve(strict=True)


@pytest.fixture(scope="module")
def spawn(tmp_path_factory):
    with ExitStack() as stack:

        def start(*command):
            process = Process(command, tmp_path_factory.mktemp("process"))
            stack.callback(process.stop)
            return process

        yield start


@pytest.fixture(scope="module")
def start_pool(warpick, spawn):
    def start(*more):
        flags = ["-a", "kawpow", "--height=1", "--listen=0", "--difficulty=50"]
        return spawn(warpick, "pool", *flags, *more).expect(r"(127\.0\.0\.1:\d+)\s")

    return start


@pytest.fixture(scope="module")
def start_miner(warpick, spawn):
    def start(pool):
        flags = ["-a", "kawpow", "-o", pool, "-u", "wallet", "-d", "cpu"]
        api = ["--api-bind=127.0.0.1:0", f"--api-token={TOKEN}"]
        return spawn(warpick, "mine", *flags, *api).expect(r"API at http://(\S+)\s")

    return start
