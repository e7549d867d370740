cmake_minimum_required(VERSION 3.18)
project(lightgbm_test CXX)

find_path(LIGHTGBM_INCLUDE_DIR LightGBM/c_api.h REQUIRED)
find_library(LIGHTGBM_LIBRARY _lightgbm REQUIRED)

add_executable(train train.cpp)
target_compile_features(train PRIVATE cxx_std_17)
target_include_directories(train PRIVATE "${LIGHTGBM_INCLUDE_DIR}")
target_link_libraries(train PRIVATE "${LIGHTGBM_LIBRARY}")

enable_testing()
add_test(NAME train_on_cpu COMMAND train cpu)
add_test(NAME train_on_gpu COMMAND train cuda)
set_tests_properties(train_on_gpu PROPERTIES LABELS gpu)
