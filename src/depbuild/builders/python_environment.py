"""The variables by which Python's build backends find the toolchain, and keep out chance."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from depbuild.plan.model import Plan
from depbuild.plan.values import Values
from depbuild.sandbox.folder import Sandbox


def python_environment(
    plan: Plan, sandbox: Sandbox, values: Values, usual: Mapping[str, str]
) -> dict[str, str]:
    site = sandbox.prefix / "site-packages"
    defines = {
        **plan.target_defines,
        "CMAKE_BUILD_RPATH_USE_ORIGIN": True,
        "CMAKE_DISABLE_PRECOMPILE_HEADERS": True,
        **values.defines,
    }
    words = (f"-D{name}={value}" for name, value in defines.items())
    # Many a setup.py only splits this at blanks, so a word has quotes only if it must.
    arguments = [shlex.quote(word) if re.search(r"""[\s"'\\]""", word) else word for word in words]
    searched = (sandbox.root, sandbox.prefix, sandbox.toolkit_root, site)
    env = {
        **usual,
        # Python's own would link with an RPATH into the toolchain, whose length varies.
        "LDSHARED": f"{sandbox.cc} -shared",
        "LDCXXSHARED": f"{sandbox.cxx} -shared",
        # PyTorch's headers include those of cuBLAS and its like, which come with its wheels.
        "CPLUS_INCLUDE_PATH": os.pathsep.join(map(str, sorted(site.glob("nvidia/*/include")))),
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
    own = " ".join([*arguments, values.env.get("CMAKE_ARGS", "")]).rstrip()
    return {name: value for name, value in env.items() if value} | {**values.env, "CMAKE_ARGS": own}
