// The instruction sets that were built, which of them this processor has, and the size of its cache.
#include <unistd.h>

#include "plan.h"

#define DECLARE(constant, name, bytes, target) extern const Loops loops_##target##_##constant;
#define ADDRESS(constant, name, bytes, target) &loops_##target##_##constant,
#define TARGET(target, supported)                           \
    {                                                       \
        #target, supported, { EACH_DTYPE(ADDRESS, target) } \
    }

EACH_DTYPE(DECLARE, avx512)
EACH_DTYPE(DECLARE, avx2)
EACH_DTYPE(DECLARE, baseline)

static bool always(void) { return true; }

#ifdef HAVE_avx2
#define HAS __builtin_cpu_supports

// Every processor with these has F16C too, which older compilers cannot ask about.
static bool has_avx2(void) { return HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"); }

static bool has_avx512(void) {
    return has_avx2() && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl");
}
#endif

const Target TARGETS[] = {
#ifdef HAVE_avx2
    TARGET(avx512, has_avx512),
    TARGET(avx2, has_avx2),
#endif
    TARGET(baseline, always),
    {0},
};

static int64_t second_cache = 512 << 10;

// Asked once, because the answer may come from an instruction that traps in a virtual machine.
__attribute__((constructor)) static void measure_cache(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (bytes > 0) second_cache = bytes;
#endif
}

int64_t second_cache_bytes(void) { return second_cache; }

const Kernel *kernel_named(const Kernel *kernel, const char *name) {
    for (; kernel->name; kernel++)
        if (kernel->name[0] == name[0] && !strcmp(kernel->name, name)) return kernel;
    return NULL;
}

// BOOL stands for none.
static const DType LENDER[DTYPE_COUNT] = {
    [BOOL] = UINT8,      [UINT8] = INT32,      [INT8] = INT32,      [INT16] = INT32,
    [FLOAT16] = FLOAT32, [BFLOAT16] = FLOAT32, [FLOAT32] = FLOAT64,
};

const Kernel *find_kernel(const Target *target, const char *name, DType dtype, DType *computes_in) {
    *computes_in = dtype;
    const Kernel *kernel = kernel_named(target->loops[dtype]->kernels, name);
    if (!kernel && dtype == FLOAT32) kernel = kernel_named(target->loops[FLOAT64]->for_float32, name);
    if (!kernel && is_complex(dtype)) kernel = kernel_named(target->loops[part_type(dtype)]->for_complex, name);
    return kernel || !LENDER[dtype] ? kernel : find_kernel(target, name, LENDER[dtype], computes_in);
}
