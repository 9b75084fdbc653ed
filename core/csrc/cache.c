// `remembering` of rushlight/_base/memo.py, which works without this file. Unlike lru_cache, a hit allocates nothing.
#include <Python.h>
#include <stdbool.h>
#include <string.h>

typedef struct Entry {
    struct Entry *next; // in the same bucket
    size_t hash;
    PyObject *key, *names, *value; // all the arguments, and the names of the last few or NULL
    bool used;                     // since the hand last passed
} Entry;

// The entries form a ring, round which a hand looks for one to replace.
typedef struct {
    PyObject ob_base;
    PyObject *function;
    Entry *entries, **buckets; // allocated at the first call, which most caches never get
    size_t size, filled, hand;
    size_t changes; // comparing keys can run any code, even code that uses this cache
} Cache;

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

// Returns what the entry held, for the caller to release once the cache is in order again.
static Entry vacate(Cache *cache, Entry *entry) {
    Entry old = *entry;
    if (old.key) {
        Entry **link = &cache->buckets[old.hash % cache->size];
        while (*link != entry) link = &(*link)->next;
        *link = old.next;
    }
    *entry = (Entry){0};
    cache->changes++;
    return old;
}

static void release(Entry entry) {
    Py_XDECREF(entry.key);
    Py_XDECREF(entry.names);
    Py_XDECREF(entry.value);
}

static void store(Cache *cache, size_t hash, PyObject *key, PyObject *names, PyObject *value) {
    Entry *entry, **bucket = &cache->buckets[hash % cache->size];
    if (cache->filled < cache->size) cache->entries[cache->filled++] = (Entry){0};
    for (;; entry->used = false) {
        entry = &cache->entries[cache->hand++ % cache->size];
        if (!entry->used) break;
    }
    Entry old = vacate(cache, entry);
    *entry = (Entry){*bucket, hash, Py_NewRef(key), Py_XNewRef(names), Py_NewRef(value)};
    *bucket = entry;
    release(old);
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

static bool allocate(Cache *cache) {
    if (!(cache->entries = PyMem_Malloc(cache->size * (sizeof(Entry) + sizeof(Entry *))))) return false;
    cache->buckets = memset(cache->entries + cache->size, 0, cache->size * sizeof(Entry *));
    return true;
}

static PyObject *look_up(Cache *cache, PyObject *const *args, Py_ssize_t positional, PyObject *names) {
    if (!cache->entries && !allocate(cache)) return PyErr_NoMemory();
    Py_ssize_t count = positional + (names ? Py_SIZE(names) : 0);
    uint64_t hash = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_hash_t part = PyObject_Hash(args[i]);
        if (part == -1) return NULL;
        hash = (hash + part) * UINT64_C(0x9e3779b97f4a7c15); // 2^64 over the golden ratio
        hash ^= hash >> 32;
    }
    size_t changes = cache->changes;
    for (Entry *entry = cache->buckets[(size_t)hash % cache->size]; entry; entry = entry->next) {
        if (entry->hash != (size_t)hash) continue;
        int equal = matches(entry, args, count, names);
        if (equal < 0) return NULL;
        if (cache->changes != changes) break;
        if (!equal) continue;
        entry->used = true;
        return Py_NewRef(entry->value);
    }

    PyObject *key = PyTuple_New(count);
    if (!key) return NULL;
    for (Py_ssize_t i = 0; i < count; i++) PyTuple_SetItem(key, i, Py_NewRef(args[i]));
    PyObject *value = compute(cache->function, key, positional, names);
    if (value) store(cache, hash, key, names, value);
    Py_DECREF(key);
    return value;
}

static PyObject *cache_clear(Cache *cache, PyObject *unused) {
    for (size_t i = 0; i < cache->filled; i++) release(vacate(cache, &cache->entries[i]));
    return Py_NewRef(Py_None);
}

static void deallocate(Cache *cache) {
    Py_DECREF(cache_clear(cache, NULL));
    Py_DECREF(cache->function);
    PyMem_Free(cache->entries);
    PyObject_Free(cache);
    Py_DECREF(cache_class);
}

static PyObject *remembering(PyObject *module, PyObject *args) {
    static PyMethodDef methods[] = {
        {"remembered", (PyCFunction)(void (*)(void))look_up, METH_FASTCALL | METH_KEYWORDS, NULL},
        {"forget", (PyCFunction)cache_clear, METH_NOARGS, NULL}};
    PyObject *function;
    int size;
    if (!PyArg_ParseTuple(args, "Oi", &function, &size)) return NULL;
    if (size < 1) return PyErr_Format(PyExc_ValueError, "a cache needs at least one entry, not %d", size);
    Cache *cache = PyObject_New(Cache, cache_class);
    if (!cache) return NULL;
    *cache = (Cache){cache->ob_base, Py_NewRef(function), .size = size};
    PyObject *self = &cache->ob_base;
    PyObject *pair = Py_BuildValue("NN", PyCFunction_New(&methods[0], self), PyCFunction_New(&methods[1], self));
    Py_DECREF(self);
    return pair;
}

PyMODINIT_FUNC PyInit__cache(void) {
    static PyType_Slot slots[] = {{Py_tp_dealloc, deallocate}, {0}};
    static PyType_Spec spec = {"rushlight._base._cache.Cache", sizeof(Cache), 0, Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    static PyMethodDef functions[] = {{"remembering", remembering, METH_VARARGS, NULL}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_cache", .m_size = -1, .m_methods = functions};
    if (!(cache_class = (PyTypeObject *)PyType_FromSpec(&spec))) return NULL;
    return PyModule_Create(&module);
}
