cmake_minimum_required(VERSION 3.18)
project(magma_test C CXX)

# By the names that PyTorch's build looks for.
find_path(MAGMA_INCLUDE_DIR magma.h REQUIRED)
find_library(MAGMA_LIBRARY magma REQUIRED)
find_library(MAGMA_SPARSE_LIBRARY libmagma_sparse.a REQUIRED)
find_library(BLAS_LIBRARY blas REQUIRED)
find_library(LAPACK_LIBRARY lapack REQUIRED)
# Or it spends seconds looking under each root for CUDA libraries that nothing here links.
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY NEVER)
find_package(CUDAToolkit REQUIRED)

# As PyTorch does, link the archive into a shared library, with no OpenMP and nothing left undefined.
add_library(user SHARED as_pytorch.c batched_lu.cpp solve.cpp)
target_include_directories(user PRIVATE "${MAGMA_INCLUDE_DIR}")
target_compile_options(user PRIVATE $<$<COMPILE_LANGUAGE:C>:-Werror=incompatible-pointer-types>)
target_link_options(user PRIVATE LINKER:--no-undefined)
target_link_libraries(user PRIVATE
  "${MAGMA_SPARSE_LIBRARY}" "${MAGMA_LIBRARY}" "${LAPACK_LIBRARY}" "${BLAS_LIBRARY}"
  CUDA::cublas CUDA::cusparse CUDA::cudart)

add_executable(run run.c)
target_link_libraries(run PRIVATE user)

enable_testing()
add_test(NAME version COMMAND run version)
add_test(NAME solve COMMAND run solve)
add_test(NAME batched_lu COMMAND run batched_lu)
set_tests_properties(solve batched_lu PROPERTIES LABELS gpu)
