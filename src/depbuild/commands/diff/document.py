"""A diff as JSON. docs/diff.md explains the keys."""

from dataclasses import asdict
from functools import cache
from typing import Any

from depbuild.commands.diff.compare import BuildDiff
from depbuild.commands.diff.gpus import GpuChange
from depbuild.commands.diff.kernels import KernelChange, Placed


def as_json(diff: BuildDiff, *, unchanged: bool = False, most: int | None = None) -> dict[str, Any]:
    """`most` cuts the long lists, but never the losses."""
    figures = cache(asdict)

    def named(one: Placed | KernelChange) -> dict[str, Any]:
        own = one.kernel
        return {"binary": one.binary, "name": own.name, "symbol": own.symbol, "source": own.source}

    def alone(one: Placed) -> dict[str, Any]:
        targets = {str(target): figures(its) for target, its in one.kernel.resources.items()}
        return named(one) | {"targets": targets}

    def compared(one: KernelChange) -> dict[str, Any]:
        targets = [
            {
                "old_target": str(route.old),
                "new_target": str(route.new),
                "gpus": route.gpus,
                "old": figures(old),
                "new": figures(new),
            }
            for route, old, new in one.targets
        ]
        return named(one) | {"targets": targets}

    kernels = diff.kernels
    return {
        "old": diff.old._asdict(),
        "new": diff.new._asdict(),
        "losses": {
            "gpus": [_gpu(one) for one in diff.lost_gpus],
            "symbols": [one._asdict() for one in diff.lost_symbols],
            "threads": [compared(one) for one in diff.lost_threads],
        },
        "counts": {
            "files_changed": len(diff.files),
            "symbols_added": len(diff.added_symbols),
            "kernels_compared": len(kernels.compared),
            "kernels_changed": len(diff.changed_kernels),
            "kernels_removed": len(kernels.removed),
            "kernels_added": len(kernels.added),
        },
        "files": [one._asdict() for one in diff.files[:most]],
        "dependencies": diff.dependencies._asdict(),
        "libraries": diff.libraries._asdict(),
        "sonames": [one._asdict() for one in diff.sonames],
        "added_symbols": [one._asdict() for one in diff.added_symbols[:most]],
        "targets": [
            {"binary": binary, "old": old.listed(), "new": new.listed()}
            for binary, old, new in diff.targets
        ],
        "gpus": [_gpu(one) for one in diff.gpus],
        "kernels": [
            compared(one)
            for one in (kernels.compared if unchanged else diff.changed_kernels)[:most]
        ],
        "removed_kernels": [alone(one) for one in kernels.removed[:most]],
        "added_kernels": [alone(one) for one in kernels.added[:most]],
        "unreadable": diff.unreadable,
        "skipped": diff.skipped,
    }


def _gpu(change: GpuChange) -> dict[str, Any]:
    return {key: getattr(change, key) for key in ("binary", "gpu", "old", "new", "objects")}
