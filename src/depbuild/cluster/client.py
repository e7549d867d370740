"""The connection to a Dask scheduler."""

from __future__ import annotations

import logging
import os
import pkgutil
import re
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError
from depbuild.cluster import VERSION

DEFAULT_TIMEOUT = 20
MAX_JOBS = 512  # each waits in two small processes on this machine
_CHECK_EVERY_SECONDS = 1


class Cluster:
    def __init__(self, client: Any, address: str, timeout: float) -> None:
        self.client = client
        self.address = address
        self._timeout = timeout
        self._lock = threading.Lock()
        self._threads = 0
        self._checked = 0.0
        self._last_seen = time.monotonic()

    def jobs(self) -> int:
        """Enough files in flight that no worker waits for the next, nor one that joins later."""
        self.has_workers()
        return min(MAX_JOBS, max(2 * self._threads, 16))

    def has_workers(self) -> bool:
        """False once the cluster has had none, or has not answered, for the whole time-out."""
        with self._lock:
            if time.monotonic() - self._checked > _CHECK_EVERY_SECONDS:
                self._threads = 0
                with suppress(Exception):  # Dask has many ways to say that it lost the scheduler
                    self._threads = sum(self.ask("ncores").values())
                self._checked = time.monotonic()
                if self._threads:
                    self._last_seen = self._checked
            return bool(self._threads) or time.monotonic() - self._last_seen < self._timeout

    def ask(self, question: str) -> Any:
        """A call to the scheduler that ends in bounded time."""
        call = getattr(self.client.scheduler, question)
        return self.client.sync(call, callback_timeout=self._timeout)


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    if not re.fullmatch(r"((tcp|tls)://)?[^\s/@]+:\d{1,5}", address):
        raise InputError(
            f"--cluster: {address!r} is not a scheduler's address",
            "Write it as `dask scheduler` prints it: tcp://HOST:PORT or tls://HOST:PORT.",
        )
    try:
        import distributed
    except ImportError:
        raise InputError(
            "--cluster: Dask is not installed", 'Install depbuild with its extra: ".[cluster]".'
        ) from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # we report, once
    warnings.filterwarnings("ignore", "Sending large graph")  # that is the source

    security: Any = distributed.Security
    if address.startswith("tls://") and not (security().tls_ca_file and security().tls_client_cert):
        raise InputError(
            f"--cluster: {address} needs a CA and a client certificate",
            "Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE and ..._TLS__CLIENT__CERT.",
        )
    timeout = _timeout()
    try:
        client = distributed.Client(address, timeout=timeout, set_as_default=False)  # type: ignore[no-untyped-call]
    except Exception as error:  # a refusal, a time-out, TLS settings, another protocol
        raise BuildError(
            f"cannot reach a Dask scheduler at {address}: {error or type(error).__name__}",
            "Check the address, and that `dask scheduler` runs there.",
        ) from None
    try:
        _check(client, address, timeout)
        yield Cluster(client, address, timeout)
    finally:
        with suppress(Exception):
            client.close(timeout=2)  # type: ignore[no-untyped-call]


def _check(client: Any, address: str, timeout: float) -> None:
    try:
        client.wait_for_workers(1, timeout=timeout)
    except (TimeoutError, OSError):
        raise BuildError(
            f"the cluster at {address} has no workers after {timeout:g} s",
            f"Start some with `dask worker {address}`, or wait longer: DEPBUILD_CLUSTER_TIMEOUT.",
        ) from None
    # A function of the standard library, so that it runs even where depbuild is missing.
    question = (pkgutil.resolve_name, "depbuild.cluster:VERSION")
    try:
        answers = client.run(*question, on_error="return", callback_timeout=timeout)
    except (TimeoutError, OSError):
        raise BuildError(
            f"a worker at {address} does not answer", "Restart it, or stop it."
        ) from None
    try:
        answers["the scheduler"] = client.run_on_scheduler(*question)
    except (ImportError, AttributeError) as error:
        answers["the scheduler"] = error
    if others := [
        f"{name} has {answer if isinstance(answer, str) else 'none'}"
        for name, answer in answers.items()
        if answer != VERSION
    ]:
        raise BuildError(
            f"the cluster has another depbuild version than our {VERSION}: {console.some(others)}",
            "Install the same version on the scheduler and every worker.",
        )


def _timeout() -> int:
    text = os.environ.get("DEPBUILD_CLUSTER_TIMEOUT") or str(DEFAULT_TIMEOUT)
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"DEPBUILD_CLUSTER_TIMEOUT: {text!r} is not a time", "Give whole seconds.")
    return int(text)
