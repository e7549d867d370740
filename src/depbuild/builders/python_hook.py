"""Calls one hook of a PEP 517 backend. The toolchain's Python runs this, and may be as old as 3.9.

The question is a JSON file, and the answer replaces it: null if the backend has no such hook.
"""

import sys

if __name__ == "__main__":
    del sys.path[0]  # this folder has modules named cmake and ninja

    import importlib
    import json
    import os

    exchange = sys.argv.pop()
    with open(exchange, encoding="utf-8") as file:
        asked = json.load(file)
    sys.path[:0] = map(os.path.abspath, asked["path"])
    module, _, inner = asked["backend"].partition(":")
    backend = importlib.import_module(module)
    for name in filter(None, inner.split(".")):
        backend = getattr(backend, name)
    hook = getattr(backend, asked["hook"], None)
    answer = hook and hook(*asked["arguments"])
    with open(exchange, "w", encoding="utf-8") as file:
        json.dump(answer, file)
