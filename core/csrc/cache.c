// `remembering` of rushlight/_base/memo.py, which works without this file. Unlike lru_cache, a hit allocates nothing.
#include "table.h"

typedef struct {
    Table table;
    PyObject *function;
} Cache;

static PyTypeObject *cache_class;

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

static PyObject *look_up(Cache *cache, PyObject *const *args, Py_ssize_t positional, PyObject *names) {
    Py_ssize_t count = positional + (names ? Py_SIZE(names) : 0);
    uint64_t hash = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_hash_t part = PyObject_Hash(args[i]);
        if (part == -1) return NULL;
        hash = mixed(hash, part);
    }
    PyObject *value;
    if (find(&cache->table, hash, args, count, names, &value)) return value;
    PyObject *key = packed(args, count);
    value = key ? compute(cache->function, key, positional, names) : NULL;
    if (value && store(&cache->table, hash, key, names, value)) Py_CLEAR(value);
    Py_XDECREF(key);
    return value;
}

// Caches are made once for each function, and are never freed.
static PyObject *remembering(PyObject *module, PyObject *args) {
    static PyMethodDef method = {"remembered", (PyCFunction)(void (*)(void))look_up, METH_FASTCALL | METH_KEYWORDS};
    PyObject *function, *budget;
    if (!PyArg_ParseTuple(args, "OO", &function, &budget)) return NULL;
    Cache *cache = (Cache *)PyType_GenericAlloc(cache_class, 0);
    if (!cache) return NULL;
    cache->function = Py_NewRef(function);
    cache->table.budget = Py_NewRef(budget);
    return PyCFunction_New(&method, &cache->table.ob_base);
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
