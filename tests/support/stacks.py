"""A project of three shared libraries, each of which calls the one below."""

import json

from support.projects import TestProject

from depbuild.base import settings
from depbuild.recipe.lock import dump_lock

LAYERS = {"base": None, "mid": "base", "top": "mid"}
CMAKE = """\
cmake_minimum_required(VERSION 3.25)
project({name} CXX CUDA)
set(CMAKE_CUDA_STANDARD 14)
add_library({name} SHARED {name}.cu)
{link}
install(TARGETS {name} EXPORT {name}Config)
install(EXPORT {name}Config DESTINATION lib/cmake/{name})
install(FILES {name}.h DESTINATION include)
"""
CODE = """\
#include "{name}.h"
{include}
__global__ void {name}_kernel(float *x) {{ *x = 1; }}
int {name}() {{ return {value}; }}
"""


class StackProject(TestProject):
    def add_layers(self, locks):
        """`locks` has a section for each CUDA version. top() gives 700 + 20 + 1."""
        for name, below in LAYERS.items():
            link = f"find_package({below} REQUIRED)\ntarget_link_libraries({name} PRIVATE {below})"
            value = {"base": "1", "mid": "20 + base()", "top": "700 + mid()"}[name]
            include = f"#include <{below}.h>" if below else ""
            self.write(f"{name}/CMakeLists.txt", CMAKE.format(name=name, link=link * bool(below)))
            self.write(f"{name}/{name}.h", f'extern "C" int {name}();\n')
            self.write(f"{name}/{name}.cu", CODE.format(name=name, include=include, value=value))
            requires = [f"{below}-{{{{ toolkit }}}}"] if below else []
            self.write(
                f"recipes/{name}/recipe.toml",
                f'version = "1.0"\nlicense = "MIT"\narchs = "8.0"\n'
                f'requires = {json.dumps(requires)}\n[source]\npath = "{name}"\n',
            )
            for cuda, section in locks.items():
                stem = f"recipes/{name}/cuda{cuda.replace('.', '')}"
                self.write(f"{stem}.toml", f'cuda = "{cuda}"\n')
                if section:
                    self.write(f"{stem}.lock", dump_lock({settings.host_platform(): section}))
        return self

    def outcomes(self, *words, status=0):
        """Each recipe's JSON, by name and in order."""
        done = self.run(*words, "--json", status=status)
        return {recipe["name"]: recipe for recipe in json.loads(done.stdout)["recipes"]}
