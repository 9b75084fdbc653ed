// The launches that `compile` has put off. rushlight/_dispatch/deferring.py says what that means.
//
// One thread at a time adds to the queue. Whichever thread needs memory that is on it runs all of it, while the others
// that need any wait.
#include "replay.h"
#include <pythread.h>

enum { MOST_LAUNCHES = 4096, MOST_WORDS = 1 << 16, LONGEST_RECORD = 1 + 3 * MOST_PAIRS };
enum { NOT_QUEUED = -1, NUMBER = -1 };
enum { PROMISED = 1, WANTED = 2, STEADY = 4 };

// Elements. Memory that is taken ahead of the queue would add to the peak; and a request may be too large to be met.
static const Py_ssize_t WORTH_A_FLUSH = 1 << 13, WORTH_A_TRIAL = 1 << 26;

typedef struct Cell {
    PyObject ob_base;
    PyObject *handle;   // NULL while it is only promised
    PyObject *allocate; // of a promise; NULL too if that is broken
    PyObject *spec, *derived;
    bool steady;
    // Memory that is seen as several dtypes has a cell for each, of which only one is in use at a time.
    struct Cell *original; // of another dtype's
    struct Cell *in_use;   // of an original, unless that is itself; borrowed

    // While it is on the queue:
    bool promised, written;
    Py_ssize_t slot, last_use;
    long long base; // the offset from which those in the queue count
} Cell;

PyTypeObject *cell_class;
unsigned long deferring_thread;
int suspensions;

// `words` has each launch's plan, and for each operand its cell's slot and its offset, or NUMBER and 0.
static struct {
    PyObject *plans, *cells, *numbers;
    long long words[MOST_WORDS];
    Py_ssize_t length, elements;
} queue;

static unsigned long flushing_thread;
static PyThread_type_lock flushing;
static bool inferring;
int known_in_a_row;
static PyObject *programs, *learn, *witnesses, *give_up, *least;

bool is_this_thread_deferring(void) {
    unsigned long thread = PyThread_get_thread_ident();
    return deferring_thread == thread && flushing_thread != thread;
}

bool suspends_for(Py_ssize_t elements) {
    bool suspends =
        !queue.length && elements < PyLong_AsSsize_t(PyList_GetItem(least, 0)) && is_this_thread_deferring();
    suspensions += suspends;
    return suspends;
}

static inline Cell *as_cell(PyObject *object) { return Py_IS_TYPE(object, cell_class) ? (Cell *)object : NULL; }
static inline Cell *cell_at(PyObject *cells, Py_ssize_t slot) { return (Cell *)PyList_GetItem(cells, slot); }

// Whether anything but the queue refers to it.
static inline bool is_wanted(Cell *cell) { return Py_REFCNT(&cell->ob_base) > 1; }

static PyObject *new_cell(PyObject *handle, PyObject *allocate, PyObject *spec) {
    Cell *cell = PyObject_New(Cell, cell_class);
    if (cell)
        *cell = (Cell){cell->ob_base, Py_XNewRef(handle), Py_XNewRef(allocate), Py_NewRef(spec), .slot = NOT_QUEUED};
    return (PyObject *)cell;
}

static void deallocate(Cell *self) {
    if (self->original && self->original->in_use == self) self->original->in_use = NULL;
    release((PyObject *[]){self->handle, self->allocate, self->spec, self->derived, (PyObject *)self->original}, 5);
    PyObject_Free(self);
    Py_DECREF(cell_class);
}

static inline Cell *original_of(Cell *cell) { return cell->original ? cell->original : cell; }

// Another cell of the same memory that is in use, if any.
static inline Cell *rival_of(Cell *cell) {
    Cell *original = original_of(cell), *in_use = original->in_use ? original->in_use : original;
    return in_use == cell ? NULL : in_use;
}

static void note_write(Cell *cell) {
    cell->steady = false;
    Py_CLEAR(cell->derived);
}

static void put_in_use(Cell *cell) {
    if (rival_of(cell)) note_write(rival_of(cell));
    original_of(cell)->in_use = cell->original ? cell : NULL;
}

static void fill(Cell *cell, PyObject *handle) {
    if (!cell->handle) cell->handle = Py_NewRef(handle);
    Py_CLEAR(cell->allocate);
}

// Borrowed; or NULL, with an exception set.
static PyObject *memory_of(Cell *cell) {
    if (cell->handle) return cell->handle;
    if (!cell->allocate)
        return PyErr_Format(PyExc_RuntimeError, "this tensor has no values: the compiled function that was to compute "
                                                "them ran out of memory or was interrupted");
    PyObject *allocate = Py_NewRef(cell->allocate), *handle = call(allocate, NULL, 0);
    if (handle) fill(cell, handle);
    release((PyObject *[]){allocate, handle}, 2);
    return handle ? cell->handle : refuse_memory(cell->spec);
}

// Running the queue

typedef struct {
    PyObject *type, *value, *traceback;
} Raised;

static Raised postponed; // until the queue has run

static bool postpone_error(void) {
    if (postponed.type) return false;
    PyErr_Fetch(&postponed.type, &postponed.value, &postponed.traceback);
    return true;
}

// Python has run ahead of the queue, so that must outlast the exception of a signal handler, such as Ctrl-C's. A second
// one gets through, as does any fault of the launch itself.
static PyObject *persist(Replay *plan, PyObject *const *pairs, Py_ssize_t count) {
    PyObject *result = call(plan->launch, pairs, count);
    if (result || PyErr_ExceptionMatches(PyExc_MemoryError)) return result ? result : refuse_memory(plan->result);
    for (Py_ssize_t output = 0; output < 2 * Py_SIZE(plan->results); output += 2)
        for (Py_ssize_t other = output + 2; other < count; other += 2)
            if (pairs[output] == pairs[other]) return NULL;
    return postpone_error() ? call(plan->launch, pairs, count) : NULL;
}

static bool run_in_turn(void) {
    const long long *word = queue.words;
    for (Py_ssize_t at = 0, number = 0; at < Py_SIZE(queue.plans); at++) {
        Replay *plan = (Replay *)(intptr_t)*word++;
        PyObject *pairs[2 * MOST_PAIRS];
        Py_ssize_t count = 0;
        bool valid = true;
        for (; valid && count < 2 * plan->operands; count += 2, word += 2) {
            Cell *cell = word[0] == NUMBER ? NULL : cell_at(queue.cells, word[0]);
            pairs[count] = Py_XNewRef(cell ? memory_of(cell) : PyList_GetItem(queue.numbers, number++));
            pairs[count + 1] = pairs[count] ? PyLong_FromLongLong(word[1] + (cell ? cell->base : 0)) : NULL;
            valid = pairs[count + 1];
        }
        PyObject *result = valid ? persist(plan, pairs, count) : NULL;
        release(pairs, count);
        if (!result) return false;
        Py_DECREF(result);
        for (const long long *used = word - count; used < word; used += 2) {
            Cell *cell = *used == NUMBER ? NULL : cell_at(queue.cells, *used);
            if (cell && cell->last_use == at && !is_wanted(cell)) Py_CLEAR(cell->handle);
        }
    }
    return true;
}

// The words, and then for each cell its spec and its flags.
static PyObject *describe(void) {
    long long *word = queue.words + queue.length;
    for (Py_ssize_t slot = 0; slot < Py_SIZE(queue.cells); slot++) {
        Cell *cell = cell_at(queue.cells, slot);
        *word++ = (intptr_t)cell->spec;
        *word++ = cell->promised ? PROMISED | WANTED * is_wanted(cell) : STEADY * (cell->steady && !cell->written);
    }
    return PyBytes_FromStringAndSize((char *)queue.words, (word - queue.words) * sizeof *word);
}

static bool run_queue(PyObject *reason) {
    PyObject *key = describe(), *program = key ? Py_XNewRef(PyDict_GetItem(programs, key)) : NULL;
    known_in_a_row = program ? known_in_a_row + (known_in_a_row < INT_MAX) : 0;
    if (key && (!program || Py_SIZE(witnesses))) {
        Py_XDECREF(program);
        program = PyObject_CallFunction(learn, "OOOnO", key, queue.plans, queue.cells, queue.elements, reason);
    }
    bool done = program || postpone_error();
    if (program && Py_IS_TYPE(program, program_class)) {
        PyObject *result = run_program(program, (PyObject *[]){queue.cells, queue.numbers}, 2);
        Py_XDECREF(result);
        done = result;
    } else if (done) {
        done = run_in_turn();
    }
    release((PyObject *[]){key, program}, 2);
    return done;
}

static void empty_queue(bool done) {
    for (Py_ssize_t slot = 0; slot < Py_SIZE(queue.cells); slot++) {
        Cell *cell = cell_at(queue.cells, slot);
        cell->slot = NOT_QUEUED;
        if (cell->written)
            note_write(cell);
        else
            cell->steady = inferring;
        if (!done && cell->promised && cell->written) {
            Py_CLEAR(cell->handle);
            Py_CLEAR(cell->allocate);
        }
    }
    queue.length = queue.elements = 0;
    PyObject *lists[] = {queue.plans, queue.cells, queue.numbers};
    for (int i = 0; i < 3; i++) PyList_SetSlice(lists[i], 0, PY_SSIZE_T_MAX, NULL);
}

// False if it is this thread that is running the queue, and has come back by way of a signal handler or a finaliser.
static bool wait_for_flush(void) {
    while (flushing_thread && flushing_thread != PyThread_get_thread_ident()) {
        PyThreadState *state = PyEval_SaveThread();
        PyThread_acquire_lock(flushing, WAIT_LOCK);
        PyThread_release_lock(flushing);
        PyEval_RestoreThread(state);
    }
    return !flushing_thread;
}

// The reason is a plan that cannot wait, or words. 0, or -1 with an exception set.
static int flush(PyObject *reason) {
    if (!wait_for_flush() || !queue.length) return 0;
    PyThread_acquire_lock(flushing, WAIT_LOCK); // whoever holds it lets go at once, and needs no GIL for that
    flushing_thread = PyThread_get_thread_ident();
    bool done = run_queue(reason);
    Raised raised = postponed;
    postponed = (Raised){0};
    if (!done) {
        release((PyObject *[]){raised.type, raised.value, raised.traceback}, 3);
        PyErr_Fetch(&raised.type, &raised.value, &raised.traceback);
        Py_XDECREF(PyObject_CallNoArgs(give_up));
        PyErr_Clear();
    }
    empty_queue(done);
    flushing_thread = 0;
    PyThread_release_lock(flushing);
    if (raised.type) PyErr_Restore(raised.type, raised.value, raised.traceback);
    return raised.type ? -1 : 0;
}

// A new reference to the memory of a cell, on which nothing that is queued is in the way of a read or a write.
static PyObject *settled(Cell *cell, bool writes, PyObject *reason) {
    if (rival_of(cell) && rival_of(cell)->slot != NOT_QUEUED && flush(reason)) return NULL;
    put_in_use(cell);
    bool conflicts = cell->slot != NOT_QUEUED && (writes || cell->written || cell->promised);
    if ((conflicts || (!cell->handle && queue.length && elements_of(cell->spec) >= WORTH_A_FLUSH)) && flush(reason))
        return NULL;
    if (cell->slot != NOT_QUEUED && cell->promised && flushing_thread == PyThread_get_thread_ident())
        return PyErr_Format(PyExc_RuntimeError, "a signal handler cannot use a tensor that is just being computed");
    return Py_XNewRef(memory_of(cell));
}

// Adding to it

static PyObject *names[6], *reasons[3];
enum { KERNEL, INPUTS, DTYPE, FAILS_FOR, ROOT, HOST_ROUTE };
enum { HOST, FULL, END };

// How many of its operands are arrays; or 0 if it cannot wait, since it may raise or warn. -1 with an exception set.
static Py_ssize_t arrays_if_deferrable(Replay *plan) {
    if (plan->operands) return plan->arrays;
    PyObject *kernel = PyObject_GetAttr(plan->call, names[KERNEL]);
    PyObject *failing = kernel ? PyObject_GetAttr(kernel, names[FAILS_FOR]) : NULL;
    PyObject *dtype = failing ? PyObject_GetAttr(plan->call, names[DTYPE]) : NULL;
    PyObject *inputs = dtype ? PyObject_GetAttr(plan->call, names[INPUTS]) : NULL;
    int fails = inputs ? PySequence_Contains(failing, dtype) : -1;
    if (fails >= 0) {
        plan->operands = Py_SIZE(plan->results) + PyTuple_Size(inputs), plan->arrays = Py_SIZE(plan->results);
        for (Py_ssize_t i = 0; i < PyTuple_Size(inputs); i++)
            plan->arrays += Py_IS_TYPE(PyTuple_GetItem(inputs, i), Py_TYPE(plan->result));
        if (fails || !PyUnicode_Compare(plan->route, names[HOST_ROUTE])) plan->arrays = 0;
    }
    release((PyObject *[]){kernel, failing, dtype, inputs}, 4);
    return fails < 0 ? -1 : plan->arrays;
}

static PyObject *enqueue(Replay *plan, PyObject *const *pairs, Py_ssize_t count) {
    bool is_full = Py_SIZE(queue.plans) == MOST_LAUNCHES ||
                   queue.length + 2 * Py_SIZE(queue.cells) + 2 * LONGEST_RECORD > MOST_WORDS;
    if (is_full && flush(reasons[FULL])) return NULL;
    wait_for_flush();
    Py_ssize_t launches = Py_SIZE(queue.plans), numbers = Py_SIZE(queue.numbers);
    long long *word = queue.words + queue.length;
    *word++ = (intptr_t)plan;
    for (Py_ssize_t i = 0; i < count; i += 2) {
        Cell *cell = as_cell(pairs[i]);
        long long offset = PyLong_AsLongLong(pairs[i + 1]);
        if (offset == -1 && PyErr_Occurred()) goto failed;
        if (cell && cell->slot == NOT_QUEUED) {
            if ((!cell->allocate && !memory_of(cell)) || PyList_Append(queue.cells, pairs[i])) goto failed;
            cell->slot = Py_SIZE(queue.cells) - 1;
            cell->promised = !cell->handle, cell->written = false, cell->base = cell->handle ? offset : 0;
        } else if (!cell && PyList_Append(queue.numbers, pairs[i])) {
            goto failed;
        }
        if (cell) cell->last_use = launches, cell->written |= i < 2 * Py_SIZE(plan->results);
        *word++ = cell ? cell->slot : NUMBER;
        *word++ = cell ? offset - cell->base : 0;
    }
    if (PyList_Append(queue.plans, &plan->ob_base)) goto failed;
    queue.length = word - queue.words;
    queue.elements += plan->size < PY_SSIZE_T_MAX / MOST_LAUNCHES ? plan->size : 0;
    return Py_NewRef(Py_None);

failed: // cells may stay: they only cost a flush
    PyList_SetSlice(queue.numbers, numbers, PY_SSIZE_T_MAX, NULL);
    if (!queue.length) empty_queue(true);
    return NULL;
}

static PyObject *call_suspended(PyObject *function, PyObject *const *args, Py_ssize_t count) {
    bool suspends = is_deferring();
    suspensions += suspends;
    PyObject *result = call(function, args, count);
    suspensions -= suspends;
    return result;
}

// Whether that can be done without a flush, and no two are of the same memory.
static bool put_all_in_use(PyObject *const *pairs, Py_ssize_t count) {
    for (int pass = 0; pass < 2; pass++)
        for (Py_ssize_t i = 0; i < count; i += 2) {
            Cell *cell = as_cell(pairs[i]), *rival = cell ? rival_of(cell) : NULL;
            if (rival && (pass || rival->slot != NOT_QUEUED)) return false;
            if (rival) put_in_use(cell);
        }
    return true;
}

PyObject *launch_among_cells(Replay *plan, PyObject *const *pairs, Py_ssize_t count, Py_ssize_t cells) {
    if (count > 2 * MOST_PAIRS) return PyErr_Format(PyExc_TypeError, "a launch has too many operands");
    Py_ssize_t arrays = cells && is_deferring() ? arrays_if_deferrable(plan) : 0, done = 0;
    if (arrays < 0) return NULL;
    if (arrays && cells == arrays && count == 2 * plan->operands && put_all_in_use(pairs, count))
        return enqueue(plan, pairs, count);

    // The outputs come last, so that their memory is not taken before a flush gives some back.
    PyObject *real[2 * MOST_PAIRS], *result = NULL;
    Py_ssize_t outputs = 2 * Py_SIZE(plan->results);
    for (Py_ssize_t i = count - 1; i >= 0; i--, done++) {
        Cell *cell = as_cell(pairs[i]);
        if (!(real[i] = cell ? settled(cell, i < outputs, &plan->ob_base) : Py_NewRef(pairs[i]))) break;
    }
    // A decomposition launches in its turn, on the memory itself.
    if (done == count) result = call_suspended(plan->launch, real, count);
    for (Py_ssize_t i = 0; i < outputs; i += 2)
        if (as_cell(pairs[i])) note_write(as_cell(pairs[i]));
    release(real + count - done, done);
    return result;
}

PyObject *promise(PyObject *allocate, PyObject *spec) {
    Py_ssize_t size = elements_of(spec);
    if (size < 0) return NULL;
    if (size >= WORTH_A_TRIAL) {
        PyObject *trial = call(allocate, NULL, 0);
        if (!trial && PyErr_ExceptionMatches(PyExc_MemoryError) && queue.length) {
            PyErr_Clear();
            return flush(reasons[FULL]) ? NULL : call(allocate, NULL, 0);
        }
        if (!trial) return NULL;
        Py_DECREF(trial);
    }
    return new_cell(NULL, allocate, spec);
}

static PyObject *open_cell(Cell *self) {
    PyObject *handle = settled(self, true, reasons[HOST]);
    note_write(self);
    return handle;
}

PyObject *cell_of(PyObject *storage) {
    PyObject *held = field(storage, HELD), *shared = held ? borrowed_field(storage, SHARED) : NULL, *result = NULL;
    if (!shared || held == Py_None) {
        result = shared ? Py_NewRef(held) : NULL;
    } else if (as_cell(held)) {
        result = shared == Py_True ? open_cell((Cell *)held) : Py_NewRef(held);
    } else if (shared == Py_True) {
        result = Py_NewRef(held);
    } else {
        PyObject *root =
            Py_IS_TYPE(storage, storage_class) ? Py_NewRef(storage) : PyObject_GetAttr(storage, names[ROOT]);
        PyObject *handle = root ? *slot(root, HELD) : NULL;
        PyObject *cell = !root             ? NULL
                         : as_cell(handle) ? Py_NewRef(handle)
                                           : new_cell(handle, NULL, *slot(root, STORAGE_SPEC));
        if (cell) {
            *slot(root, HELD) = cell;
            Py_DECREF(handle);
            result = field(storage, HELD); // an alias follows its root
        }
        Py_XDECREF(root);
    }
    Py_XDECREF(held);
    return result;
}

// For Python. The stubs say what these do.

static PyObject *get_derived(Cell *self, void *unused) {
    if (!self->derived) self->derived = PyDict_New();
    return Py_XNewRef(self->derived);
}

FUNCTION(settled_handle) {
    if (count != 1 || !storage_class || !PyObject_TypeCheck(args[0], storage_class))
        return PyErr_Format(PyExc_TypeError, "expected a storage");
    PyObject *held = field(args[0], HELD), *handle = held && as_cell(held) ? open_cell((Cell *)held) : Py_XNewRef(held);
    Py_XDECREF(held);
    return handle;
}

FUNCTION(beside) {
    Cell *other = as_cell(args[0]), *cell = other ? (Cell *)new_cell(args[1], NULL, args[2]) : NULL;
    if (cell) cell->original = (Cell *)Py_NewRef((PyObject *)original_of(other));
    return other ? (PyObject *)cell : Py_NewRef(args[1]);
}

FUNCTION(deferred) {
    if (count != 4 || !least || !PyTuple_Check(args[2]) || !(args[3] == Py_None || PyDict_Check(args[3])))
        return PyErr_Format(PyExc_TypeError, "expected a flag, a function, a tuple, and a dictionary or None");
    PyObject *keywords = args[3] == Py_None ? NULL : args[3];
    if (deferring_thread) return PyObject_Call(args[1], args[2], keywords);
    deferring_thread = PyThread_get_thread_ident();
    inferring = args[0] == Py_True;
    PyObject *result = PyObject_Call(args[1], args[2], keywords);
    Raised raised = {0};
    if (!result) PyErr_Fetch(&raised.type, &raised.value, &raised.traceback);
    if (deferring_thread == PyThread_get_thread_ident()) { // unless this is a forked child
        if (flush(reasons[END])) Py_CLEAR(result);
        deferring_thread = 0;
    }
    if (PyErr_Occurred())
        release((PyObject *[]){raised.type, raised.value, raised.traceback}, 3);
    else if (!result)
        PyErr_Restore(raised.type, raised.value, raised.traceback);
    return result;
}

FUNCTION(flush_queue) { return flush(count ? args[0] : reasons[HOST]) ? NULL : Py_NewRef(Py_None); }

FUNCTION(at_once) {
    return count ? call_suspended(args[0], args + 1, count - 1) : PyErr_Format(PyExc_TypeError, "expected a function");
}

FUNCTION(after_fork) {
    deferring_thread = flushing_thread = 0;
    return (flushing = PyThread_allocate_lock()) ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static inline Cell *chosen(PyObject *const *args) { return cell_at(args[0], PyLong_AsSsize_t(args[1])); }

FUNCTION(claim) {
    Cell *cell = chosen(args);
    PyObject *handle = Py_NewRef(cell->handle);
    if (!is_wanted(cell)) Py_CLEAR(cell->handle);
    return handle;
}

FUNCTION(base_of) { return PyLong_FromLongLong(chosen(args)->base); }

FUNCTION(fulfil) {
    fill(chosen(args), args[2]);
    return Py_NewRef(Py_None);
}

FUNCTION(insist) { return persist((Replay *)args[0], args + 1, count - 1); }

static PyObject *configure_queue(PyObject *module, PyObject *args) {
    if (!PyArg_ParseTuple(args, "O!OO!OO!", &PyDict_Type, &programs, &learn, &PyList_Type, &witnesses, &give_up,
                          &PyList_Type, &least))
        return NULL;
    Py_INCREF(args); // for good
    return Py_NewRef(Py_None);
}

int add_queue(PyObject *module) {
    static const char *const spelt[] = {"kernel", "inputs", "dtype", "fails_for", "root", "host"};
    static const char *const why[] = {"the host's use of a tensor", "a full queue", "the end of the call"};
    for (int i = 0; i < 6; i++)
        if (!(names[i] = PyUnicode_InternFromString(spelt[i]))) return -1;
    for (int i = 0; i < 3; i++)
        if (!(reasons[i] = PyUnicode_FromString(why[i]))) return -1;
    if (!(queue.plans = PyList_New(0)) || !(queue.cells = PyList_New(0)) || !(queue.numbers = PyList_New(0))) return -1;
    if (!(flushing = PyThread_allocate_lock())) return PyErr_NoMemory(), -1;

    static PyMethodDef functions[] = {NAMED(settled_handle),
                                      NAMED(beside),
                                      NAMED(deferred),
                                      NAMED(flush_queue),
                                      NAMED(at_once),
                                      NAMED(after_fork),
                                      NAMED(claim),
                                      NAMED(base_of),
                                      NAMED(fulfil),
                                      NAMED(insist),
                                      {"configure_queue", configure_queue, METH_VARARGS, NULL},
                                      {0}};
    static PyMemberDef fields[] = {{"spec", T_OBJECT, offsetof(Cell, spec), READONLY}, {0}};
    static PyGetSetDef properties[] = {{"derived", (getter)get_derived}, {0}};
    static PyType_Slot slots[] = {{Py_tp_dealloc, deallocate},

                                  {Py_tp_members, fields},
                                  {Py_tp_getset, properties},
                                  {0}};
    static PyType_Spec spec = {"rushlight._dispatch._replay.Cell", sizeof(Cell), 0, Py_TPFLAGS_DISALLOW_INSTANTIATION,
                               slots};
    if (!(cell_class = (PyTypeObject *)PyType_FromSpec(&spec))) return -1;
    return PyModule_AddFunctions(module, functions) || PyModule_AddType(module, cell_class) ? -1 : 0;
}
