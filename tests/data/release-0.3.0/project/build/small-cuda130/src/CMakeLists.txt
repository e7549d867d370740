cmake_minimum_required(VERSION 3.24)
project(small CUDA)

add_library(small shift.cu)
install(TARGETS small)
install(FILES small.h prepared.h DESTINATION include)
