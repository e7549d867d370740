cmake_minimum_required(VERSION 3.25)
project(saxpy CXX CUDA)

find_package(CUDAToolkit REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)
find_path(TORCH_INCLUDE_DIR torch/library.h REQUIRED)

add_library(ops MODULE ops.cpp kernel.cu)
target_compile_features(ops PRIVATE cxx_std_17)
target_include_directories(ops SYSTEM PRIVATE "${TORCH_INCLUDE_DIR}" ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(ops PRIVATE c10 c10_cuda torch_cpu)

set(package "lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages/saxpy")
install(TARGETS ops DESTINATION "${package}")
install(FILES __init__.py DESTINATION "${package}")
