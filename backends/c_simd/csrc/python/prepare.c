// Turns a Call into a plan. Nothing in the call is trusted: the drivers rely on what is checked here.
#include "python/native.h"
#include "program.h"

enum { KERNEL, NAME, DTYPE, OUTPUTS, INPUTS, ATTRIBUTES, SHAPE, STRIDES, FRESH, FIELD_COUNT };

static const Kernel FUSED_MAP = {"fused_map", plan_fused, {"", "", "", "", "", "", "", "", "", "", ""}};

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

bool refuse(const Plan *plan, const char *reason) {
    PyErr_Format(PyExc_ValueError, "invalid call of %s: %s", plan->kernel->name, reason);
    return false;
}

bool read_dtype(PyObject *object, DType *dtype) {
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

// Its trailing scalars are no operands of the plan, so that there can be many.
static bool count_fused_operands(Plan *plan, Program *program, PyObject *outputs, PyObject *inputs) {
    Py_ssize_t given = PyTuple_Size(inputs), arrays = 0;
    while (arrays < given && (PyObject *)Py_TYPE(PyTuple_GetItem(inputs, arrays)) != scalar_class) arrays++;
    if (!PyTuple_Size(outputs)) return refuse(plan, "there is no output");
    if (PyTuple_Size(outputs) + arrays > MAX_OPERANDS || given - arrays > MAX_SCALARS) return false;
    plan->outputs = PyTuple_Size(outputs);
    plan->count = plan->outputs + arrays;
    *program = (Program){.scalars = given - arrays};
    for (int i = 0; i < program->scalars; i++) {
        PyObject *spec = PyTuple_GetItem(inputs, arrays + i);
        if ((PyObject *)Py_TYPE(spec) != scalar_class) return refuse(plan, "the arrays must precede the scalars");
        if (!read_dtype(spec, &program->scalar_types[i]) || is_half(program->scalar_types[i])) return false;
    }
    return true;
}

static bool count_operands(Plan *plan, PyObject *outputs, PyObject *inputs) {
    plan->outputs = max(plan->kernel->outputs, 1);
    while (plan->count < MAX_OPERANDS && plan->kernel->cores[plan->count]) plan->count++;
    return (PyTuple_Size(outputs) == plan->outputs && PyTuple_Size(inputs) == plan->count - plan->outputs) ||
           refuse(plan, "the operands do not match its signature");
}

// False without an exception declines the call.
static bool read_operands(Plan *plan, Program *program, PyObject *call) {
    PyObject *outputs = PyObject_GetAttr(call, fields[OUTPUTS]);
    PyObject *inputs = outputs ? PyObject_GetAttr(call, fields[INPUTS]) : NULL;
    bool valid =
        inputs && ((PyTuple_Check(outputs) && PyTuple_Check(inputs)) || refuse(plan, "expected tuples")) &&
        (program ? count_fused_operands(plan, program, outputs, inputs) : count_operands(plan, outputs, inputs));
    if (valid) memset(plan->operands, 0, (plan->count + 1) * sizeof(Operand));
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
    Py_XDECREF(outputs);
    Py_XDECREF(inputs);
    return valid;
}

static bool read_program(Plan *plan, Program *program, PyObject *call) {
    PyObject *attributes = PyObject_GetAttr(call, fields[ATTRIBUTES]);
    PyObject *steps = attributes ? PyMapping_GetItemString(attributes, "steps") : NULL;
    PyObject *results = steps ? PyMapping_GetItemString(attributes, "results") : NULL;
    bool valid = results && compile_program(plan, program, steps, results);
    plan->fused.program = program;
    Py_XDECREF(attributes);
    Py_XDECREF(steps);
    Py_XDECREF(results);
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
        int64_t *own = &plan->attributes[i + 2 * min(i, plan->kernel->triples)];
        if (i < plan->kernel->triples ? !read_triple(plan, value, own) : !read_integer(value, own)) return false;
    }
    int64_t fresh = 0;
    bool valid = read_integer(PyObject_GetAttr(call, fields[FRESH]), &fresh);
    plan->fresh = fresh;
    return valid;
}

// An input is rounded to the dtype of its role before it is widened for the loops; a scalar is not.
bool choose_casts(Plan *plan, DType dtype, DType computes_in) {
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

const Kernel *read_kernel(PyObject *call, DType dtype, DType *computes_in) {
    PyObject *kernel = PyObject_GetAttr(call, fields[KERNEL]);
    PyObject *name = kernel ? PyObject_GetAttr(kernel, fields[NAME]) : NULL;
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    const Kernel *found = text ? find_kernel(current_target, text, dtype, computes_in) : NULL;
    if (text && !found && !strcmp(text, FUSED_MAP.name)) found = &FUSED_MAP;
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
    plan->loops = current_target->loops;
    _Alignas(Program) char program_room[sizeof(Program) + MAX_INSTRUCTIONS * sizeof(Instruction)];
    Program *program = kernel == &FUSED_MAP ? (Program *)program_room : NULL;
    if (!read_operands(plan, program, args[0]) || !read_attributes(plan, args[0]) ||
        !(program ? read_program(plan, program, args[0]) : choose_casts(plan, dtype, computes_in)))
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    drop_unit_dims(plan);
    plan->kernel->driver(plan);
    if (!plan->run) return Py_NewRef(Py_None);

    size_t bytes = sizeof(Plan) + plan->rank * sizeof(Dim), operand_bytes = (plan->count + 1) * sizeof *operands;
    char *kept = PyMem_Malloc(bytes + operand_bytes + (program ? program_bytes(program->length) : 0));
    if (!kept) return PyErr_NoMemory();
    plan->operands = memcpy(kept + bytes, operands, operand_bytes);
    if (program) plan->fused.program = memcpy(kept + bytes + operand_bytes, program, program_bytes(program->length));
    return make_closure(&function, memcpy(kept, plan, bytes));
}
