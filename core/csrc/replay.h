// What the files of the module `_replay` share.
#pragma once

#include "calling.h"
#include <structmember.h>

// replay.c

// The slots of Storage, then those of Array, and that of Twin.
enum {
    HANDLE,
    STORAGE_SPEC,
    WRITABLE,
    SHARED,
    WATCHED,
    VERSION,
    OWNER,
    BORN,
    STORAGE,
    ARRAY_SPEC,
    OFFSET,
    ORIGIN,
    SLOT_COUNT
};

extern PyTypeObject *storage_class, *array_class, *twin_class;
extern Py_ssize_t offsets[SLOT_COUNT];

static inline PyObject **slot(PyObject *instance, int which) {
    return (PyObject **)((char *)instance + offsets[which]);
}

// The storage that has the handle, and says whether the memory is writable or shared.
static inline PyObject *memory_of(PyObject *storage) {
    return Py_IS_TYPE(storage, twin_class) ? *slot(storage, ORIGIN) : storage;
}

// Of an array whose slots are set: its storage, if that is a Storage without an owner, or the twin of one.
static inline PyObject *plain_storage(PyObject *array) {
    PyObject *storage = *slot(array, STORAGE), *memory = storage ? memory_of(storage) : NULL;
    bool plain = memory && Py_IS_TYPE(memory, storage_class) && *slot(memory, OWNER) == Py_None;
    return plain && *slot(array, ARRAY_SPEC) && *slot(array, OFFSET) ? storage : NULL;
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
