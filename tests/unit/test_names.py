import ast
from collections import Counter

from support.projects import REPOSITORY


def test_no_two_types_share_a_name():
    trees = (ast.parse(path.read_bytes()) for path in (REPOSITORY / "src").rglob("*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []
