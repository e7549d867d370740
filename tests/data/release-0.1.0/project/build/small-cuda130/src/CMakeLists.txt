cmake_minimum_required(VERSION 3.24)
project(small CUDA)

# This build writes into its own source: one new file, and one that is there already.
file(WRITE "${CMAKE_SOURCE_DIR}/leftover.txt" "written by the build\n")
file(WRITE "${CMAKE_SOURCE_DIR}/stamp.txt" "rewritten by the build\n")

add_library(small shift.cu)
install(TARGETS small)
install(FILES small.h prepared.h DESTINATION include)
