#include <Python.h>
#include <omp.h>
int tiny(float *);
static PyObject *answer(PyObject *m, PyObject *a) { return PyLong_FromLong(tiny(0) + omp_get_thread_num()); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_op", 0, 0, methods};
PyMODINIT_FUNC PyInit__op(void) { return PyModule_Create(&module); }
