"""The resolver's answer, written out for nvcc, CMake and PyTorch."""

from dataclasses import dataclass
from typing import Any

from depbuild.arch.cover import coverage, covered_by_others, min_driver
from depbuild.arch.parse import PRESETS, code_of_word, words_of
from depbuild.arch.presets import code_of_name
from depbuild.arch.target import Code, Target


@dataclass(frozen=True)
class Resolution:
    """`shared` pairs each cubin that `nv_sm` assembles from another target's PTX with that target.

    `ptx_groups` are for a build, which shares within them for each file where that is safe.
    """

    cuda: str
    cubins: tuple[Target, ...]
    ptx: tuple[Target, ...]
    shared: tuple[tuple[Target, Target], ...] = ()
    warnings: tuple[str, ...] = ()
    ptx_groups: tuple[tuple[Target, ...], ...] = ()

    @property
    def code(self) -> Code:
        return Code.of(self.cubins, self.ptx)

    @property
    def shares_ptx(self) -> bool:
        return bool(self.shared)

    @property
    def nv_sm(self) -> tuple[str, ...]:
        """Flags for nvcc, each one word that needs no quoting."""
        shared = dict(self.shared)
        flags = []
        for target in self.code.targets:
            if target in self.cubins:
                flags.append(f"arch=compute_{shared.get(target, target)},code=sm_{target}")
            if target in self.ptx:
                flags.append(f"arch=compute_{target},code=compute_{target}")
        return tuple(f"--generate-code={flag}" for flag in flags)

    flags = nv_sm  # under the name that either vendor's answer has

    @property
    def cmake(self) -> str:
        """A value for CMAKE_CUDA_ARCHITECTURES."""
        return self._written(cubin="{0}-real", ptx="{0}-virtual", both="{0}")

    @property
    def torch(self) -> str:
        """A value for TORCH_CUDA_ARCH_LIST, which has no way to ask for PTX without a cubin."""
        return self._written(cubin="{0.dotted}", ptx="{0.dotted}+PTX", both="{0.dotted}+PTX")

    @property
    def spec(self) -> str:
        """The one spelling of this list that we record; it resolves to the same targets."""
        return self._written(cubin="{0.dotted}", ptx="compute_{0}", both="{0.dotted}+PTX")

    @property
    def runs_on(self) -> dict[str, str]:
        return coverage(self.cubins, self.ptx, self.cuda)

    @property
    def min_driver(self) -> dict[str, str]:
        return min_driver(self.cuda)

    @property
    def covered_by(self) -> dict[Target, Target]:
        """Cubins that add speed at best, each with the cubin that already serves its GPUs."""
        return covered_by_others(self.cubins, self.cuda)

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know before handing `cmake` or `torch` to those tools."""
        notes = []
        if self.shared:
            notes.append(
                "only nv_sm shares PTX; CMake's and PyTorch's lists cannot express that, "
                "and give the same targets, each from its own PTX"
            )
            notes.append(
                "these flags share for every file, even one that tests __CUDA_ARCH__; "
                "a recipe's share_ptx checks each file"
            )
        if any(target.suffix == "f" for target in self.code.targets):
            notes.append("CMake accepts the suffix f only from 3.31.8 and 4.0.2")
        return tuple(notes)

    def as_json(self) -> dict[str, Any]:
        return {
            "cubins": [str(target) for target in self.cubins],
            "ptx": [str(target) for target in self.ptx],
            "nv_sm": list(self.nv_sm),
            "cmake": self.cmake,
            "torch": self.torch,
            "warnings": list(self.warnings),
            "runs_on": self.runs_on,
            "min_driver": self.min_driver,
            "covered_by": {str(target): str(by) for target, by in self.covered_by.items()},
            "notes": list(self.notes),
        }

    def _written(self, *, cubin: str, ptx: str, both: str) -> str:
        def form(target: Target) -> str:
            if target not in self.ptx:
                return cubin
            return both if target in self.cubins else ptx

        return ";".join(form(target).format(target) for target in self.code.targets)


def spells_out_ptx(spec: str) -> bool:
    """Whether a sound list asks for PTX by itself, and not only through a preset or a name."""
    return any(
        word.endswith("+ptx") if word in PRESETS or code_of_name(word) else code_of_word(word).ptx
        for word in words_of(spec.lower())
    )
