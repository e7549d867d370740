cmake_minimum_required(VERSION 3.18)

# Not MAGMA: a tiny library with the habits of MAGMA 2.10's build that the recipe must cope with.

option(USE_FORTRAN "Needs a Fortran compiler, which the toolchain lacks" ON)
option(MAGMA_ENABLE_CUDA "Compile the kernels" OFF)
option(BUILD_SHARED_LIBS "Shared libraries, where PyTorch wants static ones" ON)
set(GPU_TARGET "" CACHE STRING "Takes the place of CMAKE_CUDA_ARCHITECTURES unless empty")
set(CMAKE_SUPPRESS_REGENERATION ON)

project(magma_stand_in LANGUAGES C CXX)
if(USE_FORTRAN)
  enable_language(Fortran)
endif()
if(NOT MAGMA_ENABLE_CUDA)
  message(FATAL_ERROR "The stand-in needs MAGMA_ENABLE_CUDA")
endif()
if(GPU_TARGET)
  string(REGEX MATCHALL "[0-9]+" CMAKE_CUDA_ARCHITECTURES "${GPU_TARGET}")
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
find_package(OpenMP COMPONENTS CXX)
string(APPEND CMAKE_CXX_FLAGS " ${OpenMP_CXX_FLAGS}")

if(CMAKE_VERSION VERSION_LESS 4)  # only the recipes for 2.9.0 ask for that
  set(AS_2_9_0 ON)
endif()

# Every file includes this header, so every file is out of date when the list changes.
string(REGEX MATCHALL "[0-9]+" numbers "${CMAKE_CUDA_ARCHITECTURES}")
if(NOT numbers)
  message(FATAL_ERROR "CMAKE_CUDA_ARCHITECTURES is no list: ${CMAKE_CUDA_ARCHITECTURES}")
endif()
list(SORT numbers COMPARE NATURAL)
list(GET numbers 0 LOWEST_ARCHITECTURE)
configure_file(include/magma_config.h.in include/magma_config.h @ONLY)
include_directories("${PROJECT_BINARY_DIR}/include" control include sparse/include)
include_directories(${CUDAToolkit_INCLUDE_DIRS})

add_library(magma control/queue.cpp control/version.cpp interface_cuda/interface.cpp
            src/by_name.cpp src/dgetf2_batched.cpp src/dgetrf_batched.cpp src/gesv.cpp src/norm.cpp
            magmablas/dgetf2_kernels_var.cu magmablas/scale.cu)
target_link_libraries(magma PUBLIC ${LAPACK_LIBRARIES} CUDA::cublas CUDA::cusparse CUDA::cudart)
add_library(magma_sparse sparse/src/handle.cpp sparse/blas/csrmv.cu)
target_link_libraries(magma_sparse PUBLIC magma)

# Part of "all", and cannot be linked without LAPACK.
add_executable(testing_norm testing/testing_norm.cpp)
target_link_libraries(testing_norm PRIVATE magma)

get_directory_property(PC_INCLUDES INCLUDE_DIRECTORIES)
list(TRANSFORM PC_INCLUDES PREPEND -I)
list(JOIN PC_INCLUDES " " PC_INCLUDES)
configure_file(magma.pc.in magma.pc @ONLY)

install(TARGETS magma magma_sparse DESTINATION lib)
install(FILES "${PROJECT_BINARY_DIR}/magma.pc" DESTINATION lib/pkgconfig)
install(
  FILES include/magma.h include/magma_types.h include/magma_v2.h
        sparse/include/magmasparse.h "${PROJECT_BINARY_DIR}/include/magma_config.h"
  DESTINATION include)
