"""One file's steps take the job slots that are free, and its bytes stay the same."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import psutil
from support.sandboxes import TestSandbox, gencode

HEAVY = """\
template <int N> __global__ void k(float *x) {
#pragma unroll
  for (int i = 0; i < 40; i++) x[i] = sinf(x[i + N]);
}
void launch(float *x) { k<1><<<1, 1>>>(x); }
"""
COMMAND = ["nvcc", *gencode(75, 80, 86, 90), "-lineinfo", "-c", "{src}/k.cu"]


def tools_running():
    """A scan is not instant, so a process counts only if it is still there afterwards."""
    seen, running = psutil.Process().children(recursive=True), 0
    for process in seen:
        with suppress(psutil.Error):
            running += process.name() in ("cicc", "ptxas") and process.status() != "zombie"
    return running


def test_a_file_uses_every_slot_and_no_more(tmp_path, locked):
    made = []
    for jobs in (1, 3):
        sandbox = TestSandbox(tmp_path / str(jobs), locked("13.0"), None, {"k.cu": HEAVY})
        slots, most = {"DEPBUILD_SLOTS": str(tmp_path / "slots"), "DEPBUILD_JOBS": str(jobs)}, 0
        with ThreadPoolExecutor() as pool:
            compiling = pool.submit(sandbox.make, *COMMAND, **slots)
            while not wait([compiling], 0.03).done:
                most = max(most, tools_running())
        assert most == jobs
        made.append(compiling.result())
    assert made[0] == made[1]


def test_an_error_in_one_target_is_told_as_nvcc_tells_it(tmp_path, locked):
    text = "__global__ void k() {\n#if __CUDA_ARCH__ >= 800\nmissing();\n#endif\n}\n"
    sandbox = TestSandbox(tmp_path, locked("13.0"), None, {"k.cu": text})
    failed = sandbox.call(*COMMAND)
    assert failed.returncode == 1
    assert failed.stderr.count('identifier "missing" is undefined') == 1
    assert not list(sandbox.cwd.iterdir())
