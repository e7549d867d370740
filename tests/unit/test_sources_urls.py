from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depbuild.base.urls import file_name, scrubbed, without_credentials

SEEDED = settings(derandomize=True, database=None, deadline=None)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:pw@h.test:8443/a.tgz?token=1#x", "https://h.test:8443/a.tgz"),
        ("https://token@h.test/a", "https://h.test/a"),
        ("https://me@corp.test:p@w@h.test/a", "https://h.test/a"),
        ("https://me:p/w#?@h.test/a", "https://h.test/a"),
        ("https://me:p@w/x@h.test/a", "https://h.test/a"),
        ("https://me:12/34@h.test/a", "https://me:12/34@h.test/a"),  # host, port and path
        ("https://h.test/a?mail=me@corp.test", "https://h.test/a"),
        ("https://h.test/lib@1.0/a.tgz", "https://h.test/lib@1.0/a.tgz"),
        ("https://me:pw@[::1]:80/a", "https://[::1]:80/a"),
        ("https://h.test/t/ab-0123456789abcdef0123/chan/a", "https://h.test/chan/a"),
        ("https://h.test/t/tar/a.tgz", "https://h.test/t/tar/a.tgz"),
        ("ssh://git:pw@h.test/a.git", "ssh://git@h.test/a.git"),
        ("git@h.test:a.git", "git@h.test:a.git"),
        ("me:pw@h.test/a.tgz?token=1", "h.test/a.tgz"),
        ("https:/me:pw@h.test/a.tgz", "h.test/a.tgz"),
        ("/home/me/what? #1@2", "/home/me/what? #1@2"),
        ("file:///a/b@c.tgz", "file:///a/b@c.tgz"),
    ],
)
def test_without_credentials(url, shown):
    assert without_credentials(url) == shown


@SEEDED
@given(st.text(), st.text(), st.text())
def test_no_escaped_secret_survives(user, password, query):
    url = f"https://{quote(user, safe='')}:{quote(password, safe='')}@h.test/a?{quote(query)}"
    assert without_credentials(url) == "https://h.test/a"


@SEEDED
@given(st.text() | st.text("%2Ff./\0:@"))
def test_any_url_gives_a_plain_visible_file_name(tail):
    name = file_name(f"https://h.test/{tail}")
    assert 0 < len(name.encode()) < 255
    assert not name.startswith(".")
    assert not {"/", "\0"} & set(name)


def test_urls_in_a_message_are_scrubbed():
    assert scrubbed("no 'https://a:b@h.test/r?t=1': 403") == "no 'https://h.test/r': 403"


@pytest.mark.parametrize("start", ["https://h.test", "HTTPS://h.test/a", "h.test", 'path: "'])
def test_a_channels_token_is_scrubbed_however_the_message_spells_its_place(start):
    assert scrubbed(f"no {start}/t/secret/ours", about_channels=True) == f"no {start}/ours"
