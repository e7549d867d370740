"""The program that a build system calls as its compiler.

    build system -> hit.c -> the build's cache, if it has the object
                          -> wrapper -> on_miss -> a cluster, nvcc's steps replayed, or GCC

It starts once for every compile, so all that it imports must need only the standard library.
"""
