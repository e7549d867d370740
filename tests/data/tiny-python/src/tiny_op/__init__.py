import six

from ._op import answer


def main():
    six.print_(answer())
