"""The connection to a Dask scheduler."""

from __future__ import annotations

import asyncio
import concurrent.futures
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

from depbuild.base import console, settings
from depbuild.base.errors import BuildError, InputError
from depbuild.compiler.cluster import VERSION

DEFAULT_TIMEOUT = 20
LONGEST_TIMEOUT = 30 * 86_400  # a batch system may take days to start a worker
NO_WORKERS = "it has no workers left, or no longer answers"
MAX_JOBS = 512  # each waits in a small process on this machine
_CHECK_EVERY_SECONDS = 1
_FROZEN_AFTER_TIMEOUTS = 2  # above 1, so that a scheduler's own pause is not blamed on its workers
_SECONDS_TO_KILL = 8


class Cluster:
    def __init__(self, client: Any, address: str, timeout: float) -> None:
        self.client = client
        self.address = address
        self._timeout = timeout
        self._lock = threading.Lock()
        self._threads = 0
        self._checked = 0.0
        self._last_seen = time.monotonic()
        self._first_seen: dict[tuple[str, float], float] = {}  # each worker's latest heartbeat

    def jobs(self) -> int:
        """Enough files in flight that no worker waits for the next, nor one that joins later."""
        return min(MAX_JOBS, max(2 * self.threads(), 16))

    def threads(self) -> int:
        self.has_workers()
        return self._threads

    def has_workers(self) -> bool:
        """False once the cluster has had none, or has not answered, for the whole time-out."""
        with self._lock:
            if time.monotonic() - self._checked > _CHECK_EVERY_SECONDS:
                self._threads = 0
                try:
                    workers = self._without_frozen(self._ask("identity")["workers"])
                    self._threads = sum(worker["nthreads"] for worker in workers)
                except Exception:  # Dask has many ways to say that it lost the scheduler
                    self._first_seen = {}
                self._checked = time.monotonic()
                if self._threads:
                    self._last_seen = self._checked
            return bool(self._threads) or time.monotonic() - self._last_seen < self._timeout

    def result_of(self, future: Any) -> Any:
        """Unlike `future.result`, this keeps watch while a result is fetched from its worker."""

        async def fetch() -> Any:
            return await future

        fetching = asyncio.run_coroutine_threadsafe(fetch(), self.client.loop.asyncio_loop)
        while not concurrent.futures.wait([fetching], _CHECK_EVERY_SECONDS).done:
            if not self.has_workers():
                fetching.cancel()
                raise ConnectionError(NO_WORKERS)
        return fetching.result()

    def _without_frozen(self, workers: dict[str, Any]) -> list[Any]:
        """Drop the workers whose heartbeat stands still, as Dask itself does after five minutes.

        A compiler is a process of its own, so a worker's heart beats however long it takes.
        """
        now, patience = time.monotonic(), _FROZEN_AFTER_TIMEOUTS * self._timeout
        beats = [(name, worker["last_seen"]) for name, worker in workers.items()]
        self._first_seen = {beat: self._first_seen.get(beat, now) for beat in beats}
        frozen = [name for (name, _), seen in self._first_seen.items() if now - seen > patience]
        if frozen:
            console.warn(
                f"dropping the frozen worker {console.some(frozen)}, silent for {patience:g} s; "
                "its files are compiled elsewhere"
            )
            with suppress(TimeoutError):  # the scheduler goes on with it
                self._ask(
                    "restart_workers",
                    workers=frozen,
                    wait_for_workers=False,
                    timeout=min(_SECONDS_TO_KILL, self._timeout / 2),
                    on_error="return",
                    stimulus_id="depbuild-frozen",
                )
        return [worker for name, worker in workers.items() if name not in frozen]

    def _ask(self, question: str, **arguments: object) -> Any:
        """A call to the scheduler that ends in bounded time."""
        call = getattr(self.client.scheduler, question)
        return self.client.sync(call, callback_timeout=self._timeout, **arguments)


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
        cluster = Cluster(client, address, timeout)
        _check(cluster, timeout)
        yield cluster
    finally:
        with suppress(Exception):
            client.close(timeout=2)  # type: ignore[no-untyped-call]


def _check(cluster: Cluster, timeout: float) -> None:
    client, address = cluster.client, cluster.address
    try:
        client.wait_for_workers(1, timeout=timeout)
    except (TimeoutError, OSError):
        raise BuildError(
            f"the cluster at {address} has no workers after {timeout:g} s",
            f"Start some with `dask worker {address}`, or wait longer: DEPBUILD_CLUSTER_TIMEOUT.",
        ) from None
    # A function of the standard library, so that it runs even where depbuild is missing.
    question = (pkgutil.resolve_name, "depbuild.compiler.cluster:VERSION")
    for _ in range(_FROZEN_AFTER_TIMEOUTS + 1):
        cluster.has_workers()  # by the last round, this has dropped a frozen one
        with suppress(TimeoutError, OSError):
            answers = client.run(*question, on_error="return", callback_timeout=timeout)
            break
    else:
        raise BuildError(f"a worker at {address} does not answer", "Restart it, or stop it.")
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
    if not (seconds := settings.whole_number(text)) or seconds > LONGEST_TIMEOUT:
        raise InputError(
            f"DEPBUILD_CLUSTER_TIMEOUT: {text!r} is not a time",
            f"Give whole seconds, from 1 to {LONGEST_TIMEOUT}.",
        )
    return seconds
