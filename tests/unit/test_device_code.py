"""Which differences between two targets' preprocessed texts can reach the library's code."""

import pytest

from depbuild.launcher.device_code import DeviceCode

HALF = "struct half { short bits; };\n"
MULTIPLY = HALF + "inline half operator*(half a, half b) { return N; }"
OVERLOAD = HALF + "int add(int *p);\ninline half add(half *p) { return N; }"


def same(header, own, standard=""):
    """N in either text stands for something that differs between the targets."""

    def code(number):
        text = f'# 1 "/cuda/a.h" 1\n{header}\n# 1 "/lib/gcc/x/15/include/c++/b" 1 3\n{standard}\n'
        text += f'# 2 "k.cu" 2\n{own}\n'
        return DeviceCode(text.replace("N", number).encode(), lambda folder: folder == b"/cuda")

    return code("1").equals(code("2"))


@pytest.mark.parametrize(
    ("header", "own"),
    [
        ("", "int k() { return N; }"),
        ("inline int f() { return N; }", "int k() { return f(); }"),
        ("int f(); int g() { return f(); } int f() { return N; }", "int k() { return g(); }"),
        ("namespace a { namespace b { int f() { return N; } } }", "int k = a::b::f();"),
        ('extern "C" { int f() { return N; } }', "int k = f();"),
        ("constexpr int width = N;", "int k[width];"),
        ("constexpr int depth = 1, width = N;", "int k[width];"),
        ("enum { depth, width = N };", "int k[width];"),
        ("typedef struct { int a[N]; } row, *rows;", "int k = sizeof(row);"),
        ("typedef int row[N];", "int k = sizeof(row);"),
        ("using row = array<int, N>;", "int k = sizeof(row);"),
        ("int (*pointer)(int a[N]);", "int k = pointer(0);"),
        ("decltype(1) f() { return N; }", "int k = f();"),
        ("struct s { int f(); }; int s::f() { return N; }", "void k(s a) { run(a); }"),
        ("struct s { s(); }; s::s() : a{N} {}", "s k;"),
        ("struct s {}; s::operator int() { return N; }", "int k = s();"),
        ("template <class T> struct p {}; template <> struct p<int> { int a[N]; };", "p<int> k;"),
        ("template <class T = int> void g() {} int f() { return N; };", "int k = f();"),
        ("template <class T> typename on<sizeof(T) < 8>::type f(T) { N; }", "int k = f(1);"),
        ("""auto a = "}{"; char b = '{'; auto c = R"x({")x"; int f() { N; }""", "int k = f();"),
        ("template <class A> A operator+(A a, A b) { return N; }", "int k;"),
        ("namespace a1 { int f(); } namespace a2 { int f(); } using namespace aN;", "int k = f();"),
        ("template <class T> requires (true) int f(T) { return N; }", "int k = f(1);"),
        ("struct rank; int f(long); int f(int rank) { return N; }", "int k = f(1);"),
        ("struct rank; int f(long); int f(int a, rank *r = 0) { return N; }", "int k = f(1);"),
        (MULTIPLY, "typedef half number; void k(number *x) { *x = *x * *x; }"),
        (MULTIPLY, "half made(int); void k() { made(1) * made(2); }"),
        (MULTIPLY, "template void k<half>(half *);"),
        (OVERLOAD, "void k(half *x) { add(x); }"),
        (HALF + "inline int sine(half a) { return N; }", "int k = sine(1.0f);"),
    ],
)
def test_a_difference_that_can_be_reached_counts(header, own):
    assert not same(header, own)
    assert same(header.replace("N", "1"), own.replace("N", "1"))


@pytest.mark.parametrize(
    ("header", "own"),
    [
        ("int f() { return N; } int g() { return 1; }", "int k() { return g(); }"),
        ('namespace a { extern "C" { int f() { return N; } int g(); } }', "int k = a::g();"),
        ("template <class T> typename on<sizeof(T) >= 8>::type f(T) { N; }", "int k = sizeof(k);"),
        (MULTIPLY, 'typedef half number; extern "C" void scale(number *x); int k = 2 * 3;'),
        (OVERLOAD, "void k(int *x) { add(x); }"),
        (HALF + "half &operator+=(half &a, half b) { return N; }", "void k(int x) { x += 1; }"),
    ],
)
def test_one_that_cannot_does_not(header, own):
    assert same(header, own)


def test_what_cicc_itself_decides_counts():
    assert not same("", 'int k = __nvvm_reflect("__CUDA_ARCH");')


def test_another_librarys_folder_is_not_the_standard_one():
    text = '# 1 "/cuda/a.h" 1\nint f() { return N; }\n# 1 "lib/include/c++/b" 1 3\nint k = f();\n'
    one, other = (DeviceCode(text.replace("N", n).encode(), b"/cuda".__eq__) for n in "12")
    assert not one.equals(other)


def test_the_standard_library_reaches_nothing_but_must_be_equal():
    assert same(MULTIPLY, "int k = search();", "int search() { int half = 1; return half; }")
    assert not same("", "int k;", "int search() { return N; }")


def test_a_text_without_line_markers_is_never_shared():
    assert not DeviceCode(b"int k;", bool).equals(DeviceCode(b"int k;", bool))
