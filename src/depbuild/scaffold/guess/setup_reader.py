"""Reading a setup.py, and the modules beside it that it imports. Nothing is run."""

import ast
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from depbuild.scaffold.guess.model import Line, Reading
from depbuild.scaffold.guess.source_files import MAX_TEXT, SourceFiles, joined

MAX_MODULES = 20

_PROSE = ("keywords", "classifiers", "description", "long_description", "print", "warn")
_ARGUMENTS = ("install_requires", "setup_requires", "python_requires")


@dataclass
class SetupScript:
    reading: Reading  # its lines are strings, and its variables those of the environment
    imports: dict[str, bool] = field(default_factory=dict)  # and whether it cannot do without
    compared: dict[str, list[str]] = field(default_factory=dict)  # what each variable is tested for
    arguments: dict[str, list[str]] = field(default_factory=dict)  # those that are literals
    download: str = ""  # the place of one


def read_setup(files: SourceFiles, folder: str) -> SetupScript:
    script, paths = SetupScript(Reading("python", folder)), [joined(folder, "setup.py")]
    for path in paths:
        for node, is_sure in _nodes(tree := _parsed(files.text(path))):
            for module in _imported(node):
                stems = [joined(folder, *module.split(".")[:count]) for count in (2, 1)]
                own = [name for stem in stems for name in (f"{stem}.py", f"{stem}/__init__.py")]
                if found := next(filter(files.paths.__contains__, own), None):
                    paths += [found] * (found not in paths and len(paths) < MAX_MODULES)
                elif (top := module.partition(".")[0]) not in sys.stdlib_module_names:
                    script.imports[top] = is_sure or script.imports.get(top, False)
            _note(script, path, node, is_sure)
        script.arguments = _literal_arguments(tree) | script.arguments
    script.reading.lines.sort(key=lambda line: (paths.index(line.file), line.number))
    return script


def _parsed(text: str) -> ast.AST:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)
    return ast.Module([], [])


def _nodes(tree: ast.AST) -> Iterator[tuple[ast.AST, bool]]:
    """All but prose, each with whether it is outside any `if` and `try`."""
    nodes = [(tree, True)]
    for node, is_sure in nodes:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not (is_docstring or isinstance(node, ast.Raise) or _name(node) in _PROSE):
            yield node, is_sure
            test = getattr(node, "test", None)
            is_main = isinstance(test, ast.Compare) and _name(test.left) == "__name__"
            is_sure = is_sure and (is_main or not isinstance(node, ast.If | ast.Try))
            nodes += [(child, is_sure) for child in ast.iter_child_nodes(node)]


def _note(script: SetupScript, path: str, node: ast.AST, is_sure: bool) -> None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        script.reading.lines.append(Line(path, node.lineno, node.value[:MAX_TEXT], is_sure))
    elif isinstance(node, ast.Call) and _name(node) in ("urlretrieve", "urlopen"):
        script.download = f"{path}:{node.lineno}"
    elif variable := _variable(node):
        name, default = variable
        script.reading.variables[name] = script.reading.variables.get(name) or default[:MAX_TEXT]
    elif isinstance(node, ast.Compare):
        words = [word for side in node.comparators for word in _texts(side)]
        for name, _ in filter(None, map(_variable, ast.walk(node.left))):
            script.compared.setdefault(name, []).extend(words)


def _variable(node: ast.AST) -> tuple[str, str] | None:
    """The name and default of an environment variable that is read here."""
    given: list[ast.expr] = []
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        given = [node.slice] * (_name(node.value) == "environ")
    elif isinstance(node, ast.Call):
        owner = _name(getattr(node.func, "value", node))
        given = node.args * (_name(node) == "getenv" or (owner, _name(node)) == ("environ", "get"))
    name, default, *_ = *("".join(_texts(one)) for one in given), "", ""
    return (name, default) if name.isascii() and name.isidentifier() else None


def _literal_arguments(tree: ast.AST) -> dict[str, list[str]]:
    """setup()'s, where each is written out, or is a variable that is."""
    assigned = {
        _name(node.targets[0]): node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign)
    }
    return {
        node.arg: _texts(assigned.get(getattr(node.value, "id", "-"), node.value))
        for node in ast.walk(tree)
        if isinstance(node, ast.keyword) and node.arg in _ARGUMENTS
    }


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def _texts(node: ast.AST) -> list[str]:
    items = (getattr(one, "value", None) for one in getattr(node, "elts", [node]))
    return [item for item in items if isinstance(item, str)]


def _name(node: ast.AST) -> str:
    """Of a variable, an attribute, a keyword argument or the function that is called."""
    node = getattr(node, "func", node)
    return str(next(filter(None, (getattr(node, key, "") for key in ("id", "attr", "arg"))), ""))
