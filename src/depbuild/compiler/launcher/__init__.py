"""The program that a build system calls as its compiler."""
