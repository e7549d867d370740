"""Our quick splitting of a command gives shlex's words."""

import shlex

from hypothesis import given, settings
from hypothesis import strategies as st

from depbuild.compiler.shell_words import has_stray_quote, shell_words


@settings(derandomize=True, database=None, deadline=None, max_examples=600)
@given(st.text("ab \t\n\"\"''\\$#\N{NO-BREAK SPACE}", max_size=12))
def test_any_line_has_shlexs_words_or_a_stray_quote(line):
    try:
        words = shlex.split(line)
    except ValueError:
        words = None
    assert (None if has_stray_quote(line) else shell_words(line)) == words
