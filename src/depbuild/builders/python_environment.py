"""The variables by which Python's build backends find the toolchain, and keep out chance."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from depbuild.plan.model import Plan
from depbuild.plan.values import Values
from depbuild.sandbox.folder import Sandbox


def python_environment(
    plan: Plan, sandbox: Sandbox, values: Values, usual: Mapping[str, str]
) -> dict[str, str]:
    site, vendor = sandbox.prefix / "site-packages", plan.toolkit.vendor
    lists = [f"CMAKE_{vendor.language}_ARCHITECTURES", *vendor.other_target_lists]
    defines = {
        **dict.fromkeys(lists, plan.targets.cmake),
        "CMAKE_BUILD_RPATH_USE_ORIGIN": True,
        "CMAKE_DISABLE_PRECOMPILE_HEADERS": True,
        **values.defines,
    }
    arguments = (f"-D{name}={value}" for name, value in defines.items())
    searched = (sandbox.root, sandbox.prefix, sandbox.toolkit_root, site)
    env = {
        **usual,
        # Python's own would link with an RPATH into the toolchain, whose length varies.
        "LDSHARED": f"{sandbox.cc} -shared",
        "LDCXXSHARED": f"{sandbox.cxx} -shared",
        # PyTorch's headers include those of cuBLAS and its like, which come with its wheels.
        "CPLUS_INCLUDE_PATH": os.pathsep.join(map(str, sorted(site.glob("nvidia/*/include")))),
        "CMAKE_ARGS": " ".join(shlex.quote(one) if " " in one else one for one in arguments),
        "CMAKE_BUILD_PARALLEL_LEVEL": usual["MAX_JOBS"],
        "CMAKE_GENERATOR": "Ninja",
        "CMAKE_PREFIX_PATH": os.pathsep.join(map(str, searched)),
        "DIST_EXTRA_CONFIG": str(Path(__file__).with_name("setuptools.cfg")),
        "SETUPTOOLS_SCM_PRETEND_VERSION": plan.recipe.version,  # a build has no .git
        # Each of the backend's hooks may import PyTorch, which is slow without byte code.
        "PYTHONPYCACHEPREFIX": str(sandbox.tmp / "pycache"),
        "PYTHONDONTWRITEBYTECODE": "",
        "DESTDIR": "",
    }
    return {name: value for name, value in env.items() if value}
