"""One small library under each kind of build system."""

import shutil

from support.projects import KERNEL

HOST = '#include <cuda_runtime_api.h>\nextern "C" int answer() { return ANSWER; }\n'
MAKEFILE = """\
CUDA ?= /usr/local/cuda
RPATH = -Wl,-rpath,$(CURDIR) -Wl,-rpath,$(CUDA)/lib64
CXXFLAGS ?= -O2 -DANSWER=42
libtiny.so: k.o host.o
\t$(CXX) -shared $^ -o $@ -L$(CUDA)/lib64 -lcudart_static -ldl -lrt -pthread $(RPATH)
k.o: k.cu
\tnvcc -std=c++14 $(GENCODE) -c $(CURDIR)/$<
host.o: host.cpp
\t$(CXX) $(CXXFLAGS) -I$(CUDA)/include -DDATA='"$(PREFIX)/share"' -c $< -o $@
install: libtiny.so
\tmkdir -p $(PREFIX)/lib && cp $< $(PREFIX)/lib
"""
MAKE = ["make", "-j{{ jobs }}", "PREFIX={{ prefix }}", "install"]
MESON = """\
project('tiny', 'cpp', 'cuda')
shared_library('tiny', 'k.cu', 'host.cpp', install: get_option('installs'),
               cpp_args: '-DANSWER=' + get_option('answer'))
"""
MESON_OPTIONS = "option('answer', type: 'string')\noption('installs', type: 'boolean')\n"
FIND_CUDA = """\
cmake_minimum_required(VERSION 3.10)
project(tiny CXX)
find_package(CUDA REQUIRED)
list(APPEND CUDA_NVCC_FLAGS -gencode arch=compute_35,code=sm_35)
add_definitions(-DANSWER=42)
cuda_add_library(tiny SHARED k.cu host.cpp)
install(TARGETS tiny DESTINATION lib)
"""
OWN_VARIABLE = """\
cmake_minimum_required(VERSION 3.24)
project(tiny CXX CUDA)
add_library(tiny SHARED k.cu host.cpp)
set_target_properties(tiny PROPERTIES CUDA_ARCHITECTURES "${TINY_GPUS}" SOVERSION 1)
target_include_directories(tiny PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
"""
# The library's own files, in the folder that it is built in, and the recipe's keys.
KINDS = {
    "make": (
        {"Makefile": MAKEFILE},
        {
            "build": {"system": "script", "commands": [MAKE]},
            "build.env": {"GENCODE": "{{ nv_sm | join(' ') }}"},
        },
    ),
    "meson": (
        {"meson.build": MESON, "meson.options": MESON_OPTIONS},
        {"build.system": "meson", "meson.options": {"answer": "{{ version[0] | int + 41 }}"}},
    ),
    "findcuda": ({"CMakeLists.txt": FIND_CUDA}, {"build.force_archs": True}),
    "subfolder": (
        {"CMakeLists.txt": OWN_VARIABLE},
        {
            "build": {"directory": "cpp", "env": {"CXXFLAGS": "-DANSWER=42"}},
            "cmake.defines": {"TINY_GPUS": "{{ cmake_archs }}"},
            "install": {"lib": "libtiny.so*"},
        },
    ),
}


def lay_out(project, kind):
    files, keys = KINDS[kind]
    shutil.rmtree(project.source)
    project.set({"license_file": None, **keys})
    folder = "tiny/cpp" if kind == "subfolder" else "tiny"
    for name, text in {"k.cu": KERNEL, "host.cpp": HOST, **files}.items():
        project.write(f"{folder}/{name}", text)
