// What the files of the module `_replay` share.
#pragma once

#include "calling.h"
#include <structmember.h>

// replay.c

// The slots of Storage, and then those of Array.
enum { HANDLE, STORAGE_SPEC, WRITABLE, SHARED, WATCHED, VERSION, OWNER, BORN, STORAGE, ARRAY_SPEC, OFFSET, SLOT_COUNT };

extern PyTypeObject *storage_class, *array_class;
extern PyObject *slot_names[SLOT_COUNT];
extern Py_ssize_t offsets[SLOT_COUNT];

static inline PyObject **slot(PyObject *instance, int which) {
    return (PyObject **)((char *)instance + offsets[which]);
}

// A new reference, or NULL with an exception set. The fields of an alias are properties.
static inline PyObject *field(PyObject *storage, int which) {
    PyObject *value = Py_IS_TYPE(storage, storage_class) ? *slot(storage, which) : NULL;
    return value ? Py_NewRef(value) : PyObject_GetAttr(storage, slot_names[which]);
}

// For a field whose values live for good, or are only compared.
static inline PyObject *borrowed_field(PyObject *storage, int which) {
    PyObject *value = field(storage, which);
    Py_XDECREF(value);
    return value;
}

// All that plans have launched. Only differences mean anything.
typedef struct {
    uint64_t calls, elements;
} Tally;

extern Tally launched;

Py_ssize_t elements_of(PyObject *spec); // -1 with an exception set
PyObject *new_storage(PyObject *handle, PyObject *spec, PyObject *watched, PyObject *version);
PyObject *new_array(PyObject *class, PyObject *storage, PyObject *spec, PyObject *offset);

// program.c and shortcut.c

extern PyTypeObject *program_class;

// The result; or NULL, with an exception set unless the call is to be made the long way after all.
PyObject *run_program(PyObject *program, PyObject *const *arguments, Py_ssize_t count);

// 0, or -1 with an exception set.
int add_program(PyObject *module), add_shortcut(PyObject *module);
