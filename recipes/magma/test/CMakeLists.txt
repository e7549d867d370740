cmake_minimum_required(VERSION 3.18)
project(magma_test C CXX)
enable_testing()

# By the names that PyTorch's build looks for.
find_path(MAGMA_INCLUDE_DIR magma.h REQUIRED)
find_library(MAGMA_LIBRARY magma REQUIRED)

add_library(user SHARED as_pytorch.c batched_lu.cpp solve.cpp)
target_compile_options(user PRIVATE $<$<COMPILE_LANGUAGE:C>:-Werror=incompatible-pointer-types>)
target_link_options(user PRIVATE LINKER:--no-undefined)

if(MAGMA_LIBRARY MATCHES "\\.a$")
  # As PyTorch does, link the archive into a shared library, with no OpenMP.
  find_library(MAGMA_SPARSE_LIBRARY libmagma_sparse.a REQUIRED)
  find_library(BLAS_LIBRARY blas REQUIRED)
  find_library(LAPACK_LIBRARY lapack REQUIRED)
  find_package(CUDAToolkit REQUIRED)
  target_include_directories(user PRIVATE "${MAGMA_INCLUDE_DIR}")
  target_link_libraries(user PRIVATE
    "${MAGMA_SPARSE_LIBRARY}" "${MAGMA_LIBRARY}" "${LAPACK_LIBRARY}" "${BLAS_LIBRARY}"
    CUDA::cublas CUDA::cusparse CUDA::cudart)
else()
  # As a Makefile does, take all flags from pkg-config.
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(PC REQUIRED magma)
  list(JOIN PC_CFLAGS " " flags)
  set_target_properties(user PROPERTIES COMPILE_FLAGS "${flags}")
  target_link_libraries(user PRIVATE ${PC_LDFLAGS})
  if(DEFINED ENV{HIPCC})
    target_link_libraries(user PRIVATE amdhip64)  # for the test's own calls
  elseif(NOT EXISTS "${PC_PREFIX}/conda-meta")  # a wheel's user brings the toolkit
    find_package(CUDAToolkit REQUIRED)
    target_link_libraries(user PRIVATE CUDA::toolkit)
  endif()

  add_executable(as_jax as_jax.c)
  target_link_libraries(as_jax PRIVATE ${CMAKE_DL_LIBS})
  add_test(NAME as_jax COMMAND as_jax)
endif()

add_executable(run run.c)
target_link_libraries(run PRIVATE user)

add_test(NAME version COMMAND run version)
add_test(NAME solve COMMAND run solve)
add_test(NAME batched_lu COMMAND run batched_lu)
set_tests_properties(solve batched_lu PROPERTIES LABELS gpu)
