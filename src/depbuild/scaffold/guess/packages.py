"""Common requirements other than CUDA's: how builds name each, and its packages on conda-forge."""

import re
from typing import NamedTuple


class Common(NamedTuple):
    packages: str  # with spaces between them
    names: str  # a pattern for what a build looks for or links, in lower case
    headers: str = ""  # a pattern


_COMMON = (
    # The library links the switchable ones. Only OpenBLAS has the headers.
    Common("libblas liblapack", "blas|lapack"),
    Common("openblas libcblas liblapacke", "openblas|cblas|lapacke", r"(cblas|lapacke)\.h"),
    Common("fftw", r"fftw3?[fl]?(_omp|_threads)?", r"fftw3\.h"),
    Common("openmpi", r"o?mpi(cc|cxx|c\+\+|-c|-cxx|_cxx)?", r"mpi\.h"),
    Common("libboost-devel", r"boost(_\w+)?", "boost/.*"),
    Common("eigen", "eigen3?", "(eigen3/)?Eigen/.*"),
    Common("hdf5", r"hdf5(_\w+)?", r"(hdf5|H5Cpp)\.h"),
    Common("gsl", "gsl", r"gsl/gsl_.*"),
    Common("gmp", "gmp(xx)?", r"gmp(xx)?\.h"),
    Common("metis", "metis", r"metis\.h"),
    Common("tbb-devel", "tbb", "(oneapi/)?tbb/.*"),
    Common("libhwloc", "hwloc", r"hwloc\.h"),
    Common("libnuma", "numa", r"numa\.h"),
    Common("zlib", "z|zlib", r"zlib\.h"),
    Common("bzip2", "bz2|bzip2", r"bzlib\.h"),
    Common("zstd", "(lib)?zstd", r"zstd\.h"),
    Common("lz4-c", "(lib)?lz4", r"lz4\.h"),
    Common("libpng zlib", "(lib)?png", r"png\.h"),
    Common("libjpeg-turbo", "(lib)?jpeg", r"jpeglib\.h"),
    Common("libtiff", "(lib)?tiff", r"tiffio\.h"),
    Common("cfitsio", "cfitsio", r"fitsio\.h"),
    Common("openssl", "openssl|ssl|crypto", "openssl/.*"),
    Common("libcurl", "(lib)?curl", "curl/.*"),
    Common("fmt", "fmt", "fmt/.*"),
    Common("spdlog", "spdlog", "spdlog/.*"),
    Common("nlohmann_json", "nlohmann_json", "nlohmann/.*"),
    Common("yaml-cpp", "yaml-cpp", "yaml-cpp/.*"),
    Common("gflags", "gflags", "gflags/.*"),
    Common("glog", "glog", "glog/.*"),
    Common("gtest", "gtest", "gtest/.*"),
    Common("gfortran", "fortran"),
    Common("pkg-config", "pkgconfig"),
    Common("python", r"python(\d|libs|interp)?"),
)


def packages_named(name: str) -> list[str]:
    found = (one for one in _COMMON if re.fullmatch(one.names, name.lower()))
    return [package for one in found for package in one.packages.split()]


def packages_with_header(header: str) -> list[str]:
    found = (one for one in _COMMON if re.fullmatch(one.headers, header))
    return [package for one in found for package in one.packages.split()]
