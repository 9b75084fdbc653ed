// Calls without tuples.
#pragma once

#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

typedef PyObject *FastFunction(PyObject *self, PyObject *const *args, Py_ssize_t count);

#define FAST(name, function) {name, (PyCFunction)(void (*)(void))function, METH_FASTCALL, NULL}
#define NAMED(name) FAST(#name, name)
#define FUNCTION(name) static PyObject *name(PyObject *module, PyObject *const *args, Py_ssize_t count)

static inline void release(PyObject **items, Py_ssize_t count) {
    while (count) Py_XDECREF(items[--count]);
}

static inline PyObject *packed(PyObject *const *items, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) PyTuple_SetItem(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

// The stable ABI of Python 3.11 has no vectorcall, but a builtin can be called without a tuple all the same.
static inline FastFunction *as_fast(PyObject *function) {
    bool fast = PyCFunction_CheckExact(function) && PyCFunction_GetFlags(function) == METH_FASTCALL;
    return fast ? (FastFunction *)(void (*)(void))PyCFunction_GetFunction(function) : NULL;
}

static inline PyObject *call_slowly(PyObject *function, PyObject *const *args, Py_ssize_t count) {
    if (count == 1) return PyObject_CallFunctionObjArgs(function, args[0], NULL);
    PyObject *tuple = packed(args, count), *result = tuple ? PyObject_Call(function, tuple, NULL) : NULL;
    Py_XDECREF(tuple);
    return result;
}

static inline PyObject *call(PyObject *function, PyObject *const *args, Py_ssize_t count) {
    FastFunction *fast = as_fast(function);
    return fast ? fast(PyCFunction_GetSelf(function), args, count) : call_slowly(function, args, count);
}
