// Runs a plan: checks the arguments, finds it threads and scratch memory, and raises its faults.
#include "python/native.h"
#include "program.h"
#include "runtime/memory.h"

enum { CYCLES_WITH_THE_GIL = 100000 }; // less is not worth the wait to get it back

static bool parse_number(PyObject *object, DType dtype, Number *number) {
    if (dtype == BOOL) return (number->integer = PyObject_IsTrue(object)) >= 0;
    if (dtype <= INT64) return parse_integer(object, &number->integer);
    bool has_parts = is_complex(dtype) && PyComplex_Check(object);
    double real = has_parts ? PyComplex_RealAsDouble(object) : PyFloat_AsDouble(object);
    double imaginary = has_parts ? PyComplex_ImagAsDouble(object) : 0;
    *number = dtype == FLOAT32 || dtype == COMPLEX64 ? (Number){.singles = {real, imaginary}}
                                                     : (Number){.doubles = {real, imaginary}};
    return real != -1 || !PyErr_Occurred();
}

static bool locate(const Plan *plan, int k, PyObject *const pair[2], char **data) {
    const Operand *operand = &plan->operands[k];
    const Storage *storage = as_storage(pair[0]);
    int64_t offset;
    if (!storage || !parse_integer(pair[1], &offset)) return false;
    if (storage->dtype != operand->dtype) {
        PyErr_Format(PyExc_TypeError, "operand %d of %s must be a storage of %s, not of %s", k, plan->kernel->name,
                     DTYPE_NAMES[operand->dtype], DTYPE_NAMES[storage->dtype]);
    } else if (offset < 0 || offset > storage->count - operand->span) {
        PyErr_Format(
            PyExc_ValueError,
            "operand %d of %s spans %lld elements from offset %R, which is out of bounds for a storage of %lld", k,
            plan->kernel->name, (long long)operand->span, pair[1], (long long)storage->count);
    } else if (k < plan->outputs && storage->readonly) {
        PyErr_Format(PyExc_ValueError, "the output of %s is read-only", plan->kernel->name);
    } else {
        *data = storage->data + offset * ITEMSIZE[operand->dtype];
        return true;
    }
    return false;
}

static int choose_threads(const Plan *plan) {
    if (plan->cycles < 2 * CYCLES_PER_THREAD) return 1;
    int limit = plan->max_threads ? min(plan->max_threads, thread_limit) : thread_limit;
    return plan->cycles / CYCLES_PER_THREAD < limit ? plan->cycles / CYCLES_PER_THREAD : limit;
}

static bool signal_raised(void *thread_state) {
    PyEval_RestoreThread(thread_state);
    bool raised = PyErr_CheckSignals();
    PyEval_SaveThread();
    return raised;
}

PyObject *launch_plan(PyObject *closure, PyObject *const *args, Py_ssize_t count) {
    static char nothing[1]; // stands in for what a kernel lacks, so that all pointer arithmetic is defined
    const Plan *plan = ((Closure *)closure)->data;
    const Program *program = plan->kernel->driver == plan_fused ? plan->fused.program : NULL;
    int scalars = program ? program->scalars : 0, expected = 2 * (plan->count + scalars);
    if (count != expected && !expect_arguments(plan->kernel->name, count, expected)) return NULL;
    Number constants[MAX_SCALARS];
    for (int i = 0; i < scalars; i++)
        if (!parse_number(args[2 * (plan->count + i)], program->scalar_types[i], &constants[i])) return NULL;
    Launch launch = {.plan = plan, .numbers = constants, .threads = choose_threads(plan), .scratch = nothing};
    Number numbers[MAX_OPERANDS];
    for (int k = 0; k < MAX_OPERANDS; k++) {
        launch.data[k] = (char *)&numbers[k];
        if (k >= plan->count) continue;
        const Operand *operand = &plan->operands[k];
        if (operand->scalar ? !parse_number(args[2 * k], operand->dtype, &numbers[k])
                            : !locate(plan, k, &args[2 * k], &launch.data[k]))
            return NULL;
    }

    int64_t bytes = 0;
    if (plan->shared_bytes | plan->scratch_bytes) {
        if (__builtin_mul_overflow(plan->scratch_bytes, launch.threads, &bytes) ||
            __builtin_add_overflow(bytes, plan->shared_bytes, &bytes) || !(launch.shared = memory_acquire(bytes)))
            return PyErr_Format(PyExc_MemoryError, "can't allocate memory: %s needs %lld bytes for each of %d threads",
                                plan->kernel->name, (long long)plan->scratch_bytes, launch.threads);
        launch.scratch = launch.shared + plan->shared_bytes;
    }
    PyThreadState *state = plan->cycles > CYCLES_WITH_THE_GIL ? PyEval_SaveThread() : NULL;
    if (state && plan->fresh) launch.interrupted = signal_raised, launch.caller = state;
    plan->run(&launch);
    if (state) PyEval_RestoreThread(state);
    if (bytes) memory_release(launch.shared, bytes);

    if (launch.fault == NO_FAULT) return Py_NewRef(Py_None);
    if (launch.fault == INTERRUPTED) return NULL;
    if (launch.fault == ZERO_DIVISION) return PyErr_Format(PyExc_ZeroDivisionError, "integer division by zero");
    return PyErr_Format(PyExc_IndexError, "index %lld is out of bounds for a dimension with size %lld",
                        (long long)launch.bad_index, (long long)launch.bad_size);
}
