// `producer` and `writer` of rushlight/_dispatch/replay.py, step for step. That file says what they mean, and works
// without this one.
#include <Python.h>

// What a replay is a builtin method of: a tuple of these.
enum { LAUNCH, SPEC, ALLOCATE };

enum { HANDLE, STORAGE_SPEC, WRITABLE, SHARED, WATCHED, VERSION, STORAGE, ARRAY_SPEC, OFFSET, SLOT_COUNT };
static const char *const SLOT_NAMES[] = {"handle",  "spec",     "writable", "shared", "watched",
                                         "version", "_storage", "_spec",    "_offset"};

enum { MOST_ARGUMENTS = 64 };

typedef PyObject *FastFunction(PyObject *self, PyObject *const *args, Py_ssize_t count);

static PyTypeObject *storage_class, *array_class;
static PyObject *slots[SLOT_COUNT], *refuse, *zero;
static descrsetfunc set_slot;

// The stable ABI of Python 3.11 has no vectorcall, but a builtin can be called without a tuple all the same.
static PyObject *call(PyObject *function, PyObject *const *args, Py_ssize_t count) {
    if (PyCFunction_CheckExact(function) && PyCFunction_GetFlags(function) == METH_FASTCALL) {
        FastFunction *fast = (FastFunction *)(void (*)(void))PyCFunction_GetFunction(function);
        return fast(PyCFunction_GetSelf(function), args, count);
    }
    PyObject *tuple = PyTuple_New(count);
    if (!tuple) return NULL;
    for (Py_ssize_t i = 0; i < count; i++) PyTuple_SetItem(tuple, i, Py_NewRef(args[i]));
    PyObject *result = PyObject_Call(function, tuple, NULL);
    Py_DECREF(tuple);
    return result;
}

// Passes the current exception on; a MemoryError by way of `refuse`, which raises another.
static PyObject *fail(PyObject *plan) {
    if (!PyErr_ExceptionMatches(PyExc_MemoryError)) return NULL;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *result = PyObject_CallFunctionObjArgs(refuse, PyTuple_GetItem(plan, SPEC), error, NULL);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    return result;
}

// An instance whose `count` slots from `first` on have the values.
static PyObject *make(PyTypeObject *class, int first, int count, PyObject *const *values) {
    PyObject *instance = PyType_GenericAlloc(class, 0);
    for (int i = 0; instance && i < count; i++)
        if (set_slot(slots[first + i], instance, values[i])) Py_CLEAR(instance);
    return instance;
}

static PyObject *produce(PyObject *plan, PyObject *const *args, Py_ssize_t count) {
    if (count < 1 || count >= MOST_ARGUMENTS || !PyType_Check(args[0]) ||
        !PyType_IsSubtype((PyTypeObject *)args[0], array_class))
        return PyErr_Format(PyExc_TypeError, "a plan takes a subclass of Array, and then a launch's arguments");
    PyObject *spec = PyTuple_GetItem(plan, SPEC), *handle = call(PyTuple_GetItem(plan, ALLOCATE), NULL, 0);
    if (!handle) return fail(plan);

    PyObject *arguments[MOST_ARGUMENTS], *storage = NULL, *array = NULL;
    arguments[0] = handle;
    arguments[1] = zero;
    for (Py_ssize_t i = 1; i < count; i++) arguments[i + 1] = args[i];
    PyObject *launch = PyTuple_GetItem(plan, LAUNCH);
    PyObject *ignored = launch == Py_None ? Py_NewRef(launch) : call(launch, arguments, count + 1);
    if (ignored)
        storage = make(storage_class, HANDLE, 6, (PyObject *[]){handle, spec, Py_True, Py_False, Py_False, zero});
    if (storage) array = make((PyTypeObject *)args[0], STORAGE, 3, (PyObject *[]){storage, spec, zero});
    Py_XDECREF(ignored);
    Py_XDECREF(storage);
    Py_DECREF(handle);
    return array ? array : fail(plan);
}

static PyObject *write_to(PyObject *plan, PyObject *const *args, Py_ssize_t count) {
    PyObject *ignored = call(PyTuple_GetItem(plan, LAUNCH), args, count);
    if (!ignored) return fail(plan);
    Py_DECREF(ignored);
    return Py_NewRef(Py_None);
}

static PyObject *bind(PyMethodDef *method, PyObject *plan, Py_ssize_t size) {
    if (!refuse || PyTuple_Size(plan) != size)
        return PyErr_Format(PyExc_TypeError, "a replay takes %zd arguments, once the module is configured", size);
    return PyCFunction_New(method, plan);
}

static PyObject *producer(PyObject *module, PyObject *plan) {
    static PyMethodDef method = {"produce", (PyCFunction)(void (*)(void))produce, METH_FASTCALL, NULL};
    return bind(&method, plan, 3);
}

static PyObject *writer(PyObject *module, PyObject *plan) {
    static PyMethodDef method = {"write", (PyCFunction)(void (*)(void))write_to, METH_FASTCALL, NULL};
    return bind(&method, plan, 2);
}

static PyObject *configure(PyObject *module, PyObject *args) {
    PyObject *classes[2], *function;
    if (!PyArg_ParseTuple(args, "O!O!O", &PyType_Type, &classes[0], &PyType_Type, &classes[1], &function)) return NULL;
    if (refuse) return Py_NewRef(Py_None);
    for (int i = 0; i < SLOT_COUNT; i++) {
        if (!(slots[i] = PyObject_GetAttrString(classes[i >= STORAGE], SLOT_NAMES[i]))) return NULL;
        if (!Py_IS_TYPE(slots[i], &PyMemberDescr_Type))
            return PyErr_Format(PyExc_TypeError, "%s is not a slot", SLOT_NAMES[i]);
    }
    if (!(zero = PyLong_FromLong(0))) return NULL;
    set_slot = (descrsetfunc)PyType_GetSlot(&PyMemberDescr_Type, Py_tp_descr_set);
    storage_class = (PyTypeObject *)Py_NewRef(classes[0]);
    array_class = (PyTypeObject *)Py_NewRef(classes[1]);
    refuse = Py_NewRef(function);
    return Py_NewRef(Py_None);
}

PyMODINIT_FUNC PyInit__replay(void) {
    static PyMethodDef functions[] = {{"configure", configure, METH_VARARGS, NULL},
                                      {"producer", producer, METH_VARARGS, NULL},
                                      {"writer", writer, METH_VARARGS, NULL},
                                      {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_replay", .m_size = -1, .m_methods = functions};
    return PyModule_Create(&module);
}
