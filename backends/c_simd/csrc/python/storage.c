// Storages: flat, typed memory from the cache or from another object, exported as a buffer of bytes.
#include "python/native.h"
#include "runtime/memory.h"

enum { LONG_COPY = 1 << 16 }; // bytes that are worth releasing the GIL for

PyTypeObject *storage_type;

typedef struct {
    DType dtype;
    int64_t count;
} Request;

static int64_t size_in_bytes(const Storage *storage) { return storage->count * ITEMSIZE[storage->dtype]; }

static void free_storage(PyObject *object) {
    Storage *storage = (Storage *)object;
    if (storage->owner)
        Py_DECREF(storage->owner);
    else
        memory_release(storage->data, size_in_bytes(storage));
    free_instance(object);
}

static int export_buffer(PyObject *object, Py_buffer *view, int flags) {
    Storage *storage = (Storage *)object;
    return PyBuffer_FillInfo(view, object, storage->data, size_in_bytes(storage), storage->readonly, flags);
}

static PyObject *get_dtype(PyObject *object, void *unused) {
    return Py_NewRef(dtype_objects[((Storage *)object)->dtype]);
}

static PyGetSetDef properties[] = {{.name = "dtype", .get = get_dtype}, {0}};

PyType_Spec storage_spec = {
    .name = "rushlight_simd._native.Storage",
    .basicsize = sizeof(Storage),
    .flags = Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
    .slots =
        (PyType_Slot[]){
            {Py_tp_dealloc, free_storage}, {Py_bf_getbuffer, export_buffer}, {Py_tp_getset, properties}, {0}},
};

static PyObject *new_storage(char *data, DType dtype, int64_t count, bool readonly, PyObject *owner) {
    Storage *storage = PyObject_New(Storage, storage_type);
    if (!storage) return NULL;
    storage->data = data;
    storage->count = count;
    storage->dtype = dtype;
    storage->readonly = readonly;
    storage->owner = Py_XNewRef(owner);
    return (PyObject *)storage;
}

static PyObject *fulfil(Request request) {
    int64_t bytes;
    char *data = __builtin_mul_overflow(request.count, ITEMSIZE[request.dtype], &bytes) ? NULL : memory_acquire(bytes);
    if (!data)
        return PyErr_Format(PyExc_MemoryError, "can't allocate memory: you tried to allocate %lld elements of %s",
                            (long long)request.count, DTYPE_NAMES[request.dtype]);
    PyObject *storage = new_storage(data, request.dtype, request.count, false, NULL);
    if (!storage) memory_release(data, bytes);
    return storage;
}

static bool parse_request(const char *function, PyObject *const *args, Py_ssize_t count, Request *request) {
    if (!expect_arguments(function, count, 2) || !parse_dtype(args[0], &request->dtype)) return false;
    if (!parse_integer(args[1], &request->count)) return false;
    if (request->count < 0) PyErr_Format(PyExc_ValueError, "a storage cannot have %R elements", args[1]);
    return request->count >= 0;
}

PyObject *allocate(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    Request request;
    return parse_request("allocate", args, count, &request) ? fulfil(request) : NULL;
}

static PyObject *allocate_again(PyObject *closure, PyObject *const *args, Py_ssize_t count) {
    if (count && !expect_arguments("an allocator", count, 0)) return NULL;
    return fulfil(*(Request *)((Closure *)closure)->data);
}

PyObject *allocator(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    static PyMethodDef function = FUNCTION("allocate", allocate_again);
    Request request, *kept;
    if (!parse_request("allocator", args, count, &request)) return NULL;
    if (!(kept = PyMem_Malloc(sizeof request))) return PyErr_NoMemory();
    *kept = request;
    return make_closure(&function, kept);
}

// A storage over memory that `owner` keeps alive, or None if that is not aligned for the dtype.
static PyObject *borrow(PyObject *owner, char *data, int64_t bytes, DType dtype, bool readonly) {
    if ((uintptr_t)data % (ITEMSIZE[dtype] >> is_complex(dtype))) return Py_NewRef(Py_None);
    return new_storage(data, dtype, bytes / ITEMSIZE[dtype], readonly, owner);
}

static void unpin(PyObject *pin) {
    Py_buffer *view = PyCapsule_GetPointer(pin, NULL);
    PyBuffer_Release(view);
    PyMem_Free(view);
}

// Unlike a memoryview, a pin asks for no format, which takes NumPy time to spell and which bfloat16 lacks.
PyObject *adopt(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    DType dtype;
    if (!expect_arguments("adopt", count, 2) || !parse_dtype(args[1], &dtype)) return NULL;
    Py_buffer *view = PyMem_Calloc(1, sizeof *view);
    PyObject *pin = view ? PyCapsule_New(view, NULL, unpin) : PyErr_NoMemory(), *storage = NULL;
    if (!pin)
        PyMem_Free(view);
    else if (!PyObject_GetBuffer(args[0], view, PyBUF_SIMPLE))
        storage = borrow(pin, view->buf, view->len, dtype, view->readonly);
    Py_XDECREF(pin);
    return storage;
}

PyObject *reinterpret(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    DType dtype;
    Storage *source = expect_arguments("reinterpret", count, 2) ? as_storage(args[0]) : NULL;
    if (!source || !parse_dtype(args[1], &dtype)) return NULL;
    PyObject *owner = source->owner ? source->owner : args[0]; // never a chain, whose release would recurse
    return borrow(owner, source->data, size_in_bytes(source), dtype, source->readonly);
}

PyObject *address(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    Storage *storage = expect_arguments("address", count, 1) ? as_storage(args[0]) : NULL;
    return storage ? PyLong_FromVoidPtr(storage->data) : NULL;
}

// The start of so many bytes from an offset on, or NULL with an exception set.
static char *locate(const Storage *storage, PyObject *offset, int64_t bytes) {
    int64_t first, size = ITEMSIZE[storage->dtype];
    if (!parse_integer(offset, &first)) return NULL;
    if (first >= 0 && first <= storage->count && bytes <= (storage->count - first) * size)
        return storage->data + first * size;
    PyErr_Format(PyExc_ValueError, "a storage of %lld elements does not have %lld bytes from element %R on",
                 (long long)storage->count, (long long)bytes, offset);
    return NULL;
}

PyObject *upload(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    Storage *storage = expect_arguments("upload", count, 3) ? as_storage(args[0]) : NULL;
    if (storage && storage->readonly) return PyErr_Format(PyExc_ValueError, "the storage is read-only");
    Py_buffer values;
    if (!storage || PyObject_GetBuffer(args[2], &values, PyBUF_SIMPLE)) return NULL;
    char *target = locate(storage, args[1], values.len);
    if (target && values.len) {
        PyThreadState *waiting = values.len > LONG_COPY ? PyEval_SaveThread() : NULL;
        memmove(target, values.buf, values.len);
        if (waiting) PyEval_RestoreThread(waiting);
    }
    PyBuffer_Release(&values);
    return target ? Py_NewRef(Py_None) : NULL;
}

static double from_float16(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double special = fraction ? NAN : INFINITY;
    double magnitude = exponent == 31 ? special : ldexp(fraction + (exponent ? 1024 : 0), max(exponent, 1) - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

static float from_bfloat16(uint16_t bits) {
    union {
        uint32_t bits;
        float value;
    } wide = {(uint32_t)bits << 16};
    return wide.value;
}

PyObject *host_element(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    Storage *storage = expect_arguments("host_element", count, 2) ? as_storage(args[0]) : NULL;
    const void *at = storage ? locate(storage, args[1], ITEMSIZE[storage->dtype]) : NULL;
    if (!at) return NULL;
    const float *floats = at;
    const double *doubles = at;
    switch (storage->dtype) {
    case BOOL: return PyBool_FromLong(*(const uint8_t *)at);
    case UINT8: return PyLong_FromLong(*(const uint8_t *)at);
    case INT8: return PyLong_FromLong(*(const int8_t *)at);
    case INT16: return PyLong_FromLong(*(const int16_t *)at);
    case INT32: return PyLong_FromLong(*(const int32_t *)at);
    case INT64: return PyLong_FromLongLong(*(const int64_t *)at);
    case FLOAT16: return PyFloat_FromDouble(from_float16(*(const uint16_t *)at));
    case BFLOAT16: return PyFloat_FromDouble(from_bfloat16(*(const uint16_t *)at));
    case FLOAT32: return PyFloat_FromDouble(floats[0]);
    case FLOAT64: return PyFloat_FromDouble(doubles[0]);
    case COMPLEX64: return PyComplex_FromDoubles(floats[0], floats[1]);
    default: return PyComplex_FromDoubles(doubles[0], doubles[1]);
    }
}
