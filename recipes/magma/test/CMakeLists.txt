cmake_minimum_required(VERSION 3.18)
project(magma_test CXX)

find_package(CUDAToolkit REQUIRED)
find_path(MAGMA_INCLUDE_DIR magma_v2.h REQUIRED)
find_library(MAGMA_LIBRARY libmagma.a REQUIRED)
find_library(MAGMA_SPARSE_LIBRARY libmagma_sparse.a REQUIRED)

add_executable(version version.cpp)
target_include_directories(version PRIVATE "${MAGMA_INCLUDE_DIR}")
target_link_libraries(version PRIVATE
  "${MAGMA_SPARSE_LIBRARY}" "${MAGMA_LIBRARY}"
  CUDA::cublas CUDA::cusparse CUDA::cudart)

enable_testing()
add_test(NAME version COMMAND version)
