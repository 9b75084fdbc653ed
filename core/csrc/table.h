// A cache under the budget of rushlight/_base/memo.py: linear probing, never more than half full.
#pragma once

#include "calling.h"
#include <string.h>

typedef struct {
    uint64_t hash;
    PyObject *key, *names, *value; // all the arguments, and the names of the last few or NULL
} Entry;

// The start of a Python object.
typedef struct {
    PyObject ob_base;
    PyObject *budget; // an Account
    PyObject *forget; // what empties it, while it has entries
    Entry *entries;
    size_t size, filled;
    size_t changes; // comparing keys can run any code, even code that uses this table
} Table;

enum { FIRST_SIZE = 16 };

static inline uint64_t mixed(uint64_t hash, uint64_t part) {
    hash = (hash + part) * UINT64_C(0x9e3779b97f4a7c15); // 2^64 over the golden ratio
    return hash ^ (hash >> 32);
}

// 1, 0, or -1 with an exception set. Floats must have the same bits, since the sign of a zero shows in results.
static inline int same(PyObject *a, PyObject *b) {
    if (a == b || !a || !b || Py_TYPE(a) != Py_TYPE(b)) return a == b;
    if (!PyFloat_CheckExact(a)) return PyObject_RichCompareBool(a, b, Py_EQ);
    double numbers[] = {PyFloat_AsDouble(a), PyFloat_AsDouble(b)};
    return !memcmp(&numbers[0], &numbers[1], sizeof(double));
}

// Likewise.
static int matches(const Entry *entry, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    PyObject *key = Py_NewRef(entry->key);
    int equal = Py_SIZE(key) == count ? same(entry->names, names) : 0;
    for (Py_ssize_t i = 0; equal > 0 && i < count; i++) equal = same(PyTuple_GetItem(key, i), args[i]);
    Py_DECREF(key);
    return equal;
}

// Whether the search has an answer: a new reference, or NULL with an exception set.
static bool find(Table *table, uint64_t hash, PyObject *const *args, Py_ssize_t count, PyObject *names,
                 PyObject **value) {
    size_t changes = table->changes, mask = table->size - 1;
    for (size_t at = hash & mask; table->size && table->entries[at].key; at = (at + 1) & mask) {
        if (table->entries[at].hash != hash) continue;
        int equal = matches(&table->entries[at], args, count, names);
        if (equal >= 0 && table->changes != changes) break;
        if (!equal) continue;
        *value = equal > 0 ? Py_NewRef(table->entries[at].value) : NULL;
        return true;
    }
    return false;
}

static PyObject *forget(Table *table, PyObject *unused) {
    Entry *entries = table->entries;
    size_t size = table->size;
    table->entries = NULL; // releasing an entry can run any code too
    table->size = table->filled = 0;
    table->changes++;
    Py_INCREF(&table->ob_base);
    Py_CLEAR(table->forget);
    for (size_t i = 0; i < size; i++) {
        Py_XDECREF(entries[i].key);
        Py_XDECREF(entries[i].names);
        Py_XDECREF(entries[i].value);
    }
    PyMem_Free(entries);
    Py_DECREF(&table->ob_base);
    return Py_NewRef(Py_None);
}

// 0, or -1 with an exception set.
static int spend(Table *table) {
    static PyMethodDef method = {"forget", (PyCFunction)forget, METH_NOARGS, NULL};
    PyObject *spent, *limits, *review, *limit;
    if (!PyArg_UnpackTuple(table->budget, "budget", 3, 3, &spent, &limits, &review) ||
        !(limit = PyList_GetItem(limits, 0)))
        return -1;
    if (PyList_Size(spent) >= PyLong_AsSsize_t(limit)) {
        PyObject *ignored = PyObject_CallNoArgs(review);
        if (!ignored) return -1;
        Py_DECREF(ignored);
    }
    if (!table->forget && !(table->forget = PyCFunction_New(&method, &table->ob_base))) return -1;
    return PyList_Append(spent, table->forget);
}

static void place(Entry *entries, size_t size, Entry entry) {
    size_t at = entry.hash & (size - 1);
    while (entries[at].key) at = (at + 1) & (size - 1);
    entries[at] = entry;
}

// Likewise. Without memory for a larger table, the entry is simply not kept.
static int store(Table *table, uint64_t hash, PyObject *key, PyObject *names, PyObject *value) {
    if (spend(table)) return -1;
    table->changes++;
    if (2 * table->filled >= table->size) {
        size_t size = table->size ? 4 * table->size : FIRST_SIZE;
        Entry *entries = PyMem_Calloc(size, sizeof(Entry));
        if (!entries) return 0;
        for (size_t i = 0; i < table->size; i++)
            if (table->entries[i].key) place(entries, size, table->entries[i]);
        PyMem_Free(table->entries);
        table->entries = entries;
        table->size = size;
    }
    place(table->entries, table->size, (Entry){hash, Py_NewRef(key), Py_XNewRef(names), Py_NewRef(value)});
    table->filled++;
    return 0;
}
