// Turns a Call into a plan. Nothing in the call is trusted: the drivers rely on what is checked here.
#include "python/native.h"

enum { KERNEL, NAME, DTYPE, OUTPUTS, INPUTS, ATTRIBUTES, SHAPE, STRIDES, FRESH, FIELD_COUNT };

static PyObject *fields[FIELD_COUNT], *scalar_class;

// Larger than any memory, yet small enough that sizes in bytes, and a few of them added up, fit int64.
static const int64_t LONGEST = INT64_C(1) << 54;

bool start_prepare(PyObject *plugin) {
    static const char *const names[] = {"kernel",     "name",  "dtype",   "outputs", "inputs",
                                        "attributes", "shape", "strides", "fresh"};
    for (int i = 0; i < FIELD_COUNT; i++)
        if (!(fields[i] = PyUnicode_InternFromString(names[i]))) return false;
    return (scalar_class = PyObject_GetAttrString(plugin, "Scalar")) != NULL;
}

static bool refuse(const Plan *plan, const char *reason) {
    PyErr_Format(PyExc_ValueError, "invalid call of %s: %s", plan->kernel->name, reason);
    return false;
}

static bool read_dtype(PyObject *object, DType *dtype) {
    PyObject *field = PyObject_GetAttr(object, fields[DTYPE]);
    bool valid = field && parse_dtype(field, dtype);
    Py_XDECREF(field);
    return valid;
}

// The length of a tuple of integers, or -1 with an exception set.
static int read_integers(const Plan *plan, PyObject *spec, int field, int64_t values[MAX_RANK + MAX_CORE]) {
    PyObject *tuple = PyObject_GetAttr(spec, fields[field]);
    Py_ssize_t length = tuple ? PyTuple_Size(tuple) : -1;
    bool valid = length >= 0 && (length <= MAX_RANK + MAX_CORE || refuse(plan, "there are too many dimensions"));
    for (int d = 0; valid && d < length; d++) valid = parse_integer(PyTuple_GetItem(tuple, d), &values[d]);
    Py_XDECREF(tuple);
    return valid ? length : -1;
}

// `sizes` holds what the earlier operands have said of each core dimension, by its letter.
static bool read_layout(Plan *plan, int k, PyObject *spec, int64_t sizes[26]) {
    Operand *operand = &plan->operands[k];
    const char *core = plan->kernel->cores[k];
    int64_t shape[MAX_RANK + MAX_CORE], strides[MAX_RANK + MAX_CORE], count = 1;
    int rank = read_integers(plan, spec, SHAPE, shape), batch = rank - (int)strlen(core);
    int stride_count = rank < 0 ? -1 : read_integers(plan, spec, STRIDES, strides);
    if (stride_count < 0) return false;
    if (batch > MAX_RANK) return refuse(plan, "there are too many dimensions");
    if (k == 0) memset(plan->dims, 0, max(plan->rank = batch, 0) * sizeof(Dim));
    if (stride_count != rank || batch < 0 || batch != plan->rank) return refuse(plan, "the ranks do not match");
    operand->span = 1;
    for (int d = 0; d < rank; d++) {
        int64_t size = shape[d], stride = size == 1 ? 0 : strides[d], reach;
        if (size < 1 || stride < 0) return refuse(plan, "an operand is empty or has a negative stride");
        if (__builtin_mul_overflow(count, size, &count) || count > LONGEST ||
            __builtin_mul_overflow(size - 1, stride, &reach) || reach > LONGEST - operand->span) {
            PyErr_Format(PyExc_MemoryError, "%s was given an operand of more than 2**54 elements", plan->kernel->name);
            return false;
        }
        operand->span += reach;
        stride *= ITEMSIZE[operand->dtype];
        int64_t *known = d < batch ? &plan->dims[batch - 1 - d].size : &sizes[core[d - batch] - 'a'];
        if (*known && *known != size) return refuse(plan, "the shapes do not match");
        *known = size;
        if (d < batch) {
            plan->dims[batch - 1 - d].stride[k] = stride;
        } else {
            operand->size[d - batch] = size;
            operand->stride[d - batch] = stride;
        }
    }
    return true;
}

// False without an exception declines the call.
static bool read_operands(Plan *plan, PyObject *call) {
    PyObject *outputs = PyObject_GetAttr(call, fields[OUTPUTS]);
    PyObject *inputs = outputs ? PyObject_GetAttr(call, fields[INPUTS]) : NULL;
    bool valid = inputs;
    if (valid && !(PyTuple_Check(outputs) && PyTuple_Check(inputs) && PyTuple_Size(outputs) == plan->outputs &&
                   PyTuple_Size(inputs) == plan->count - plan->outputs + plan->kernel->constants))
        valid = refuse(plan, "the operands do not match its signature");
    int64_t sizes[26] = {0};
    for (int k = 0; valid && k < plan->count; k++) {
        Operand *operand = &plan->operands[k];
        PyObject *spec = k < plan->outputs ? PyTuple_GetItem(outputs, k) : PyTuple_GetItem(inputs, k - plan->outputs);
        operand->scalar = (PyObject *)Py_TYPE(spec) == scalar_class;
        if (!read_dtype(spec, &operand->dtype))
            valid = false;
        else if (!operand->scalar)
            valid = read_layout(plan, k, spec, sizes);
        else if (k < plan->outputs || *plan->kernel->cores[k])
            valid = refuse(plan, "only an input without core dimensions can be a scalar");
    }
    for (int i = 0; valid && i < plan->kernel->constants; i++) {
        PyObject *spec = PyTuple_GetItem(inputs, plan->count - plan->outputs + i);
        DType dtype;
        valid =
            (PyObject *)Py_TYPE(spec) == scalar_class && read_dtype(spec, &dtype) && dtype == plan->kernel->types[0];
    }
    Py_XDECREF(outputs);
    Py_XDECREF(inputs);
    return valid;
}

// Takes over the reference, which may be NULL with an exception set.
static bool read_integer(PyObject *value, int64_t *integer) {
    PyObject *number = value ? PyNumber_Long(value) : NULL;
    bool valid = number && parse_integer(number, integer);
    Py_XDECREF(value);
    Py_XDECREF(number);
    return valid;
}

// Likewise.
static bool read_triple(const Plan *plan, PyObject *value, int64_t integers[3]) {
    bool valid = value && ((PyTuple_Check(value) && PyTuple_Size(value) == 3) || refuse(plan, "expected a triple"));
    for (int i = 0; valid && i < 3; i++) valid = parse_integer(PyTuple_GetItem(value, i), &integers[i]);
    Py_XDECREF(value);
    return valid;
}

static bool read_attributes(Plan *plan, PyObject *call) {
    for (int i = 0; i < MAX_ATTRIBUTES && plan->kernel->attributes[i]; i++) {
        PyObject *attributes = PyObject_GetAttr(call, fields[ATTRIBUTES]);
        PyObject *value = attributes ? PyMapping_GetItemString(attributes, plan->kernel->attributes[i]) : NULL;
        Py_XDECREF(attributes);
        if (plan->kernel->triples ? !read_triple(plan, value, &plan->attributes[3 * i])
                                  : !read_integer(value, &plan->attributes[i]))
            return false;
    }
    int64_t fresh = 0;
    bool valid = read_integer(PyObject_GetAttr(call, fields[FRESH]), &fresh);
    plan->fresh = fresh;
    return valid;
}

// An input is rounded to the dtype of its role before it is widened for the loops; a scalar is not.
static bool choose_casts(Plan *plan, DType dtype, DType computes_in) {
    for (int k = 1; k < plan->count; k++)
        if (plan->operands[k].scalar && is_half(computes_in) && plan->kernel->driver == plan_map)
            plan->kernel = find_kernel(current_target, plan->kernel->name, FLOAT32, &computes_in);
    for (int k = 0; k < plan->count; k++) {
        Operand *operand = &plan->operands[k];
        DType type = plan->kernel->types[k], role = type == computes_in ? dtype : type;
        bool output = k < plan->outputs;
        if (output && operand->dtype != role) return refuse(plan, "the output has the wrong dtype");
        if (operand->scalar && is_half(operand->dtype)) operand->dtype = FLOAT32;
        operand->cast = output ? make_cast(plan->loops, type, role, role)
                               : make_cast(plan->loops, operand->dtype, operand->scalar ? type : role, type);
    }
    return true;
}

static void drop_unit_dims(Plan *plan) {
    int rank = 0;
    plan->batch = 1;
    for (int d = 0; d < plan->rank; d++) {
        plan->batch *= plan->dims[d].size;
        if (plan->dims[d].size > 1) plan->dims[rank++] = plan->dims[d];
    }
    plan->rank = rank;
}

static const Kernel *read_kernel(PyObject *call, DType dtype, DType *computes_in) {
    PyObject *kernel = PyObject_GetAttr(call, fields[KERNEL]);
    PyObject *name = kernel ? PyObject_GetAttr(kernel, fields[NAME]) : NULL;
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    const Kernel *found = text ? find_kernel(current_target, text, dtype, computes_in) : NULL;
    Py_XDECREF(kernel);
    Py_XDECREF(name);
    return found;
}

PyObject *prepare(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    static PyMethodDef function = FUNCTION("launch", launch_plan);
    DType dtype, computes_in;
    if (!expect_arguments("prepare", count, 1) || !read_dtype(args[0], &dtype)) return NULL;
    const Kernel *kernel = read_kernel(args[0], dtype, &computes_in);
    if (!kernel) return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);

    _Alignas(Plan) char room[sizeof(Plan) + (MAX_RANK + 1) * sizeof(Dim)]; // a driver may add a dimension
    Plan *plan = memset(room, 0, sizeof(Plan));
    Operand operands[MAX_OPERANDS + 1];
    plan->operands = operands;
    plan->kernel = kernel;
    plan->outputs = max(kernel->outputs, 1);
    plan->loops = current_target->loops;
    while (plan->count < MAX_OPERANDS && kernel->cores[plan->count]) plan->count++;
    size_t operand_bytes = (plan->count + 1) * sizeof *operands;
    memset(operands, 0, operand_bytes);
    if (!read_operands(plan, args[0]) || !read_attributes(plan, args[0]) || !choose_casts(plan, dtype, computes_in))
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    drop_unit_dims(plan);
    plan->kernel->driver(plan);
    if (!plan->run) return Py_NewRef(Py_None);

    size_t bytes = sizeof(Plan) + plan->rank * sizeof(Dim);
    Plan *kept = PyMem_Malloc(bytes + operand_bytes);
    if (!kept) return PyErr_NoMemory();
    plan->operands = memcpy((char *)kept + bytes, operands, operand_bytes);
    return make_closure(&function, memcpy(kept, plan, bytes));
}
