# Tests add this folder to the test of MAGMA's recipe.
add_executable(mocked launches.cpp ../batched_lu.cpp)
target_include_directories(mocked PRIVATE "${MAGMA_INCLUDE_DIR}")
target_link_libraries(mocked PRIVATE "${MAGMA_LIBRARY}" CUDA::cudart)
add_test(NAME mocked COMMAND mocked)
