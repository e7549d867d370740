"""Driving a library's own build system: `cmake`, `meson` and `script` each are a `Builder`."""
