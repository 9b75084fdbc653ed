// `remembering` of rushlight/_base/memo.py, which works without this file. Unlike lru_cache, a hit allocates nothing.
#include <Python.h>
#include <stdbool.h>

typedef struct {
    size_t hash;
    PyObject *key, *names, *value; // all the arguments, and the names of the last few or NULL
} Entry;

// A table with linear probing, which is never more than half full.
typedef struct {
    PyObject ob_base;
    PyObject *function, *spent, *limit, *review, *forget;
    Entry *entries;
    size_t size, filled;
    size_t changes; // comparing keys can run any code, even code that uses this cache
} Cache;

enum { FIRST_SIZE = 16 };

static PyTypeObject *cache_class;

// 1, 0, or -1 with an exception set.
static int same(PyObject *a, PyObject *b) {
    return a == b ? 1 : a && b && Py_TYPE(a) == Py_TYPE(b) ? PyObject_RichCompareBool(a, b, Py_EQ) : 0;
}

// Likewise.
static int matches(const Entry *entry, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    PyObject *key = Py_NewRef(entry->key);
    int equal = Py_SIZE(key) == count ? same(entry->names, names) : 0;
    for (Py_ssize_t i = 0; equal > 0 && i < count; i++) equal = same(PyTuple_GetItem(key, i), args[i]);
    Py_DECREF(key);
    return equal;
}

static void place(Entry *entries, size_t size, Entry entry) {
    size_t at = entry.hash & (size - 1);
    while (entries[at].key) at = (at + 1) & (size - 1);
    entries[at] = entry;
}

// Without memory for a larger table, the entry is simply not kept.
static void store(Cache *cache, size_t hash, PyObject *key, PyObject *names, PyObject *value) {
    cache->changes++;
    if (2 * cache->filled >= cache->size) {
        size_t size = cache->size ? 4 * cache->size : FIRST_SIZE;
        Entry *entries = PyMem_Calloc(size, sizeof(Entry));
        if (!entries) return;
        for (size_t i = 0; i < cache->size; i++)
            if (cache->entries[i].key) place(entries, size, cache->entries[i]);
        PyMem_Free(cache->entries);
        cache->entries = entries;
        cache->size = size;
    }
    place(cache->entries, cache->size, (Entry){hash, Py_NewRef(key), Py_XNewRef(names), Py_NewRef(value)});
    cache->filled++;
}

static PyObject *compute(PyObject *function, PyObject *key, Py_ssize_t positional, PyObject *names) {
    if (!names) return PyObject_Call(function, key, NULL);
    PyObject *args = PyTuple_GetSlice(key, 0, positional), *keywords = args ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; keywords && i < Py_SIZE(names); i++)
        if (PyDict_SetItem(keywords, PyTuple_GetItem(names, i), PyTuple_GetItem(key, positional + i)))
            Py_CLEAR(keywords);
    PyObject *value = keywords ? PyObject_Call(function, args, keywords) : NULL;
    Py_XDECREF(args);
    Py_XDECREF(keywords);
    return value;
}

// 0, or -1 with an exception set.
static int spend(Cache *cache) {
    PyObject *limit = PyList_GetItem(cache->limit, 0);
    if (!limit) return -1;
    if (PyList_Size(cache->spent) >= PyLong_AsSsize_t(limit)) {
        PyObject *ignored = PyObject_CallNoArgs(cache->review);
        if (!ignored) return -1;
        Py_DECREF(ignored);
    }
    return PyList_Append(cache->spent, cache->forget);
}

static PyObject *look_up(Cache *cache, PyObject *const *args, Py_ssize_t positional, PyObject *names) {
    Py_ssize_t count = positional + (names ? Py_SIZE(names) : 0);
    uint64_t hash = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_hash_t part = PyObject_Hash(args[i]);
        if (part == -1) return NULL;
        hash = (hash + part) * UINT64_C(0x9e3779b97f4a7c15); // 2^64 over the golden ratio
        hash ^= hash >> 32;
    }
    size_t changes = cache->changes, mask = cache->size - 1;
    for (size_t at = hash & mask; cache->size && cache->entries[at].key; at = (at + 1) & mask) {
        if (cache->entries[at].hash != (size_t)hash) continue;
        int equal = matches(&cache->entries[at], args, count, names);
        if (equal < 0) return NULL;
        if (cache->changes != changes) break;
        if (equal) return Py_NewRef(cache->entries[at].value);
    }

    PyObject *key = PyTuple_New(count);
    if (!key) return NULL;
    for (Py_ssize_t i = 0; i < count; i++) PyTuple_SetItem(key, i, Py_NewRef(args[i]));
    PyObject *value = compute(cache->function, key, positional, names);
    if (value && spend(cache)) Py_CLEAR(value);
    if (value) store(cache, hash, key, names, value);
    Py_DECREF(key);
    return value;
}

static PyObject *forget(Cache *cache, PyObject *unused) {
    Entry *entries = cache->entries;
    size_t size = cache->size;
    cache->entries = NULL; // releasing an entry can run any code too
    cache->size = cache->filled = 0;
    cache->changes++;
    for (size_t i = 0; i < size; i++) {
        Py_XDECREF(entries[i].key);
        Py_XDECREF(entries[i].names);
        Py_XDECREF(entries[i].value);
    }
    PyMem_Free(entries);
    return Py_NewRef(Py_None);
}

// A cache and its `forget` hold each other. Caches are made once for each function, and are never freed.
static PyObject *remembering(PyObject *module, PyObject *args) {
    static PyMethodDef methods[] = {
        {"remembered", (PyCFunction)(void (*)(void))look_up, METH_FASTCALL | METH_KEYWORDS, NULL},
        {"forget", (PyCFunction)forget, METH_NOARGS, NULL}};
    PyObject *function, *spent, *limit, *review;
    if (!PyArg_ParseTuple(args, "OO!O!O", &function, &PyList_Type, &spent, &PyList_Type, &limit, &review)) return NULL;
    Cache *cache = PyObject_New(Cache, cache_class);
    if (!cache) return NULL;
    *cache = (Cache){cache->ob_base, Py_NewRef(function), Py_NewRef(spent), Py_NewRef(limit), Py_NewRef(review)};
    cache->forget = PyCFunction_New(&methods[1], &cache->ob_base);
    return cache->forget ? PyCFunction_New(&methods[0], &cache->ob_base) : NULL;
}

PyMODINIT_FUNC PyInit__cache(void) {
    static PyType_Slot slots[] = {{0}};
    static PyType_Spec spec = {"rushlight._base._cache.Cache", sizeof(Cache), 0, Py_TPFLAGS_DISALLOW_INSTANTIATION,
                               slots};
    static PyMethodDef functions[] = {{"remembering", remembering, METH_VARARGS, NULL}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_cache", .m_size = -1, .m_methods = functions};
    if (!(cache_class = (PyTypeObject *)PyType_FromSpec(&spec))) return NULL;
    return PyModule_Create(&module);
}
