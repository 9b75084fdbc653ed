// What the files of the Python module share.
#pragma once

#include <Python.h>

#include "plan.h"

typedef struct {
    PyObject_HEAD
    char *data;
    int64_t count;
    DType dtype;
    bool readonly;
    PyObject *owner; // keeps `data` alive; NULL if that is a block of the memory cache
} Storage;

typedef PyObject *Function(PyObject *self, PyObject *const *args, Py_ssize_t count);

#define FUNCTION(name, function) {name, (PyCFunction)(void (*)(void))function, METH_FASTCALL, NULL}

// module.c

extern const char *const DTYPE_NAMES[];
extern PyObject *dtype_objects[DTYPE_COUNT];
extern const Target *current_target;
extern int thread_limit;

// These return false with an exception set.
bool expect_arguments(const char *function, Py_ssize_t given, Py_ssize_t expected);
bool parse_dtype(PyObject *object, DType *dtype);

static inline bool parse_integer(PyObject *object, int64_t *value) {
    return (*value = PyLong_AsLongLong(object)) != -1 || !PyErr_Occurred();
}

// A builtin function over `data`, which it frees with PyMem_Free; that also happens if NULL is returned.
// Builtins are the only callables of the stable ABI that take their arguments without a tuple.
PyObject *make_closure(PyMethodDef *function, void *data);

typedef struct {
    PyObject_HEAD
    void *data;
} Closure;

// The last step of deallocating an instance of a type that was made from a spec.
void free_instance(PyObject *object);

// storage.c

extern PyType_Spec storage_spec;
extern PyTypeObject *storage_type;
Function allocate, allocator, adopt, reinterpret, address, upload, host_element;

// The object as a storage, or NULL with an exception set.
static inline Storage *as_storage(PyObject *object) {
    if (Py_TYPE(object) == storage_type) return (Storage *)object;
    PyErr_Format(PyExc_TypeError, "expected a storage of the simd backend, but got %R", Py_TYPE(object));
    return NULL;
}

// prepare.c, program.c and launch.c

bool start_prepare(PyObject *plugin);
Function prepare, launch_plan;

// Of a Call, or of a Step. False or NULL without an exception declines it.
bool refuse(const Plan *plan, const char *reason);
bool read_dtype(PyObject *object, DType *dtype);
const Kernel *read_kernel(PyObject *object, DType dtype, DType *computes_in);
bool choose_casts(Plan *plan, DType dtype, DType computes_in);
bool compile_program(Plan *plan, Program *program, PyObject *steps, PyObject *results);
