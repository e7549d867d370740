cmake_minimum_required(VERSION 3.24)
project(tiny CXX CUDA)
set(CMAKE_CUDA_STANDARD 14)  # nvcc takes a third less time over its headers

option(TINY_EXTRA "Add one to every answer" OFF)
set(TINY_NOTE "none" CACHE STRING "Text that goes into the installed header")
configure_file(include/tiny_config.h.in tiny_config.h @ONLY)

file(GLOB sources src/*.cu src/*.cpp)
add_library(tiny ${sources})
target_include_directories(tiny PRIVATE src include "${CMAKE_BINARY_DIR}")

install(TARGETS tiny)
install(FILES include/tiny.h "${CMAKE_BINARY_DIR}/tiny_config.h" DESTINATION include)
