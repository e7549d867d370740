cmake_minimum_required(VERSION 3.24)
project(demo VERSION 1.0.0 LANGUAGES CXX CUDA)

# Like many CUDA libraries, this one has its own idea of which GPUs exist.
set(NV_SM --generate-code=arch=compute_75,code=sm_75)

add_library(demo SHARED src/histogram.cu src/saxpy.cu src/sum.cu src/version.cpp)
set_target_properties(demo PROPERTIES CUDA_ARCHITECTURES OFF SOVERSION 1)
target_compile_features(demo PRIVATE cxx_std_17 cuda_std_17)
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
