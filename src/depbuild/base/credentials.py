"""Finding credentials in any text. `urls.py` is for a value that is one URL."""

import re

MASK = "***"
CAUSE = "holds a credential, such as a password or a token"
INSTEAD = (
    "Remove it: a package records its recipe, and a build may copy a value into any file.\n"
    "Only [source], [[extra_sources]] and channels take logins. If the build itself must log in, "
    "keep the login in a file outside the project, and list that file's folder in build.reads."
)

_URL = r'\w{1,9}://(?:(?!\w{1,9}://)[^\s"])*+'  # up to the next one, so that the cost is linear
_VARIABLE = r"(?:\$\w+|\$\w*[{(][^{}()]{0,99}[})]|\{[\w.]*\}|<[\w-]*>|@\w+@|%s|\*+)"
_NAMES = "token|secret|password|passwd|(?:api|access|secret)[_-]?key"
# The one group of each pattern is the secret.
_IN_A_URL = (
    # What follows the colon is no port. A password may hold a / or @ that is not escaped.
    rf"^\w+://([^/:@\[]*+:(?!\d*[/?#;,]|{_VARIABLE}[@/])(?:[^/]+|.+?))@",
    # With these schemes, a lone name is as a rule a token.
    rf"^\w*(?:http|redis)s?://(?!(?:git|anonymous|{_VARIABLE})@)([^/:@?#,;']++(?:@[^/?#,;']*)?)@",
    rf"[?&#](?:[\w-]*(?:{_NAMES}|signature)|sig|key|auth|jwt|pwd)=(?!{_VARIABLE})([^&#']+)",
    r"^\w+://[^/]*(?:/conda)?/t/([\w-]{20,})/(?!\d)",  # a forum has a topic's number there
    r"^\w+://(?=[^/]*conda)[^/]*/t/([\w-]+)",
)
# A word with letters and digits, and so no switch or number. Nor is it a path or a variable.
_PATH = r"[.~]*/(?![\w+/]{39}(?!\S))"  # one of AWS's keys may start with a slash
_PART = r"[^\s'\"]"
_KEY = (
    rf"(?!{_PATH}|{_VARIABLE}|\w+://)(?={_PART}{{0,99}}\d)(?={_PART}{{0,99}}[a-z])({_PART}{{8,}})"
)
_IN_A_SETTING = (
    rf"(?:{_NAMES})(?:=|: ?)['\"]?{_KEY}",
    rf"--[\w-]{{0,30}}(?:{_NAMES}) ['\"]?{_KEY}",
    rf"(?:-u|--user)[ =]['\"]?[\w.@-]{{1,99}}:(?!{_VARIABLE}|\d+\b)({_PART}+)",
    r"\b((?-i:gh[pousr]_|github_pat_|glpat-|hf_|pypi-AgE)(?=[\w-]{0,99}(?-i:[A-Z]))[\w-]{20,})",
    rf"authorization: ?(?:bearer|basic|token) {_KEY}",
    rf"proxy=['\"]?([^\s/:@]{{0,99}}:(?!//|{_VARIABLE}@)[^\s@]{{1,999}})@",
)


def urls_masked(text: str) -> str:
    """With a mask for each login and token in a URL. It differs only if there was one."""
    if "://" not in text:
        return text
    return re.sub(_URL, lambda url: _masked(url[0], _IN_A_URL), text, flags=re.IGNORECASE)


def masked(text: str, name: str = "") -> str:
    """The same for a setting, where the name tells too. In a program's code it would not."""
    return _masked(f"{name}={urls_masked(text)}", _IN_A_SETTING).split("=", name.count("=") + 1)[-1]


def _masked(text: str, patterns: tuple[str, ...]) -> str:
    def hidden(found: re.Match[str]) -> str:
        return text[found.start() : found.start(1)] + MASK + text[found.end(1) : found.end()]

    for pattern in patterns:
        text = re.sub(pattern, hidden, text, flags=re.IGNORECASE)
    return text
