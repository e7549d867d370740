cmake_minimum_required(VERSION 3.24)
project(demo VERSION 1.0.0 LANGUAGES CXX)

# Like many CUDA libraries, this one has its own idea of which GPUs exist.
set(NV_SM --generate-code=arch=compute_75,code=sm_75)

set(DEMO_LANGUAGE CUDA CACHE STRING "CUDA, or HIP for AMD's GPUs")
enable_language(${DEMO_LANGUAGE})
set(kernels src/histogram.cu src/saxpy.cu src/sum.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE ${DEMO_LANGUAGE})

add_library(demo SHARED ${kernels} src/version.cpp)
set_target_properties(demo PROPERTIES CUDA_ARCHITECTURES OFF SOVERSION 1)
set_target_properties(demo PROPERTIES CXX_STANDARD 17 ${DEMO_LANGUAGE}_STANDARD 17)
target_compile_options(demo PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${NV_SM}>")
target_include_directories(demo PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")
set_source_files_properties(src/version.cpp PROPERTIES
  COMPILE_DEFINITIONS "DEMO_VERSION=\"${PROJECT_VERSION}\"")

configure_file(demo.pc.in demo.pc @ONLY)
install(TARGETS demo EXPORT demo LIBRARY DESTINATION lib)
install(EXPORT demo NAMESPACE demo:: FILE demo-config.cmake DESTINATION lib/cmake/demo)
install(FILES include/demo.h DESTINATION include)
install(FILES "${PROJECT_BINARY_DIR}/demo.pc" DESTINATION lib/pkgconfig)
