// Stable sorting, by the digits of an unsigned key that is ordered as the elements are.
#include "loops/vector.h"

enum { INSERTION_LIMIT = 32, DIGITS = 3, DIGIT_BITS = 11, FEWEST_CANDIDATES = 8, SAMPLES = 512, SEARCHES = 8 };
enum { CACHED_BYTES = 512 << 10 };
enum { FEWEST_GROUPS = 64, MOST_GROUPS = 192 }; // a rank among them fits any Word

// The longest rows that are ranked by comparing every pair, if most of their order is wanted, and if little is.
enum { LONGEST_RANKED = SIZE < 4 ? 64 : 16 * LANES, ALWAYS_RANKED = SIZE < 4 ? 64 : 4 * LANES };

typedef struct __attribute__((packed)) {
    Word key;
    int64_t position;
} Item;

typedef int64_t Counts[DIGITS][1 << DIGIT_BITS];

INLINE Word key_of(T x) {
    const Word top = (Word)1 << (ITEM_BITS - 1);
#if IS_FLOAT
    Word bits;
    memcpy(&bits, &(T){x + 0}, SIZE); // -0 becomes +0
    return (bits ^ (top | -(bits >> (ITEM_BITS - 1)))) | -(Word)is_nan(x);
#else
    return (T)-1 < 0 ? (Word)x ^ top : (Word)x;
#endif
}

INLINE Bits keys_of(Vec x) {
#if IS_FLOAT
    return ((Bits)(x + 0) ^ (SIGN | (Bits)(x < 0))) | (Bits)(x != x);
#else
    return (Bits)x ^ key_of(0);
#endif
}

INLINE int bit_length(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }
INLINE int digit_bits(int64_t n) { return min(bit_length(n) - 1, DIGIT_BITS); }

// The lowest key, and how many bits the excess of the others over it has.
typedef struct {
    Word low;
    int length;
} Range;

INLINE Range range_of(const Item *items, int64_t n) {
    Word low = items[0].key, high = low;
    for (int64_t i = 1; i < n; i++) {
        low = items[i].key < low ? items[i].key : low;
        high = items[i].key > high ? items[i].key : high;
    }
    return (Range){low, bit_length(high - low)};
}

static void insertion_sort(Item *items, int64_t n) {
    for (int64_t i = 1; i < n; i++) {
        Item item = items[i];
        int64_t place = i;
        for (; place && items[place - 1].key > item.key; place--) items[place] = items[place - 1];
        items[place] = item;
    }
}

INLINE bool ascends(const Item *items, int64_t n) {
    int64_t i = 1;
    while (i < n && items[i - 1].key <= items[i].key) i++;
    return i == n;
}

// `digits` is a constant.
INLINE void count_digits(Counts counts, const Item *items, int64_t n, Word low, int ignored, int bits, int digits) {
    for (int d = 0; d < digits; d++) memset(counts[d], 0, sizeof(int64_t) << bits);
    for (int64_t i = 0; i < n; i++) {
        uint64_t leading = (uint64_t)(items[i].key - low) >> ignored;
        UNROLL
        for (int d = 0; d < digits; d++) counts[d][leading >> d * bits & ((1 << bits) - 1)]++;
    }
}

// Sorts by the leading three digits in which the keys differ, the lowest first, and then each run that ties in those.
// Items that overflow the cache are sorted by only one, so that the other passes are over runs that fit it.
static void sort_items(Item *items, int64_t n, Item *spare, Counts counts) {
    if (n <= INSERTION_LIMIT) {
        insertion_sort(items, n);
        return;
    }
    if (ascends(items, n)) return;
    Range range = range_of(items, n);
    Word low = range.low;
    int length = range.length,
        digits = n * sizeof(Item) > CACHED_BYTES ? 1 : min(ceil_div(length, digit_bits(n)), DIGITS);
    int bits = min(ceil_div(length, digits), digit_bits(n)), ignored = max(length - digits * bits, 0);
    uint64_t mask = (1 << bits) - 1;
    UNROLL
    for (int d = 1; d <= DIGITS; d++)
        if (d == digits) count_digits(counts, items, n, low, ignored, bits, d);
    Item *from = items, *to = spare;
    for (int d = 0, shift = ignored; shift < length; d++, shift += bits) {
        int64_t *next = counts[d];
        for (int64_t digit = 0, start = 0, count; digit <= (int64_t)mask; digit++, start += count)
            count = next[digit], next[digit] = start;
        for (int64_t i = 0; i < n; i++) to[next[(uint64_t)(from[i].key - low) >> shift & mask]++] = from[i];
        Item *filled = to;
        to = from, from = filled;
    }
    if (from != items) memcpy(items, from, n * sizeof(Item));
    for (int64_t start = 0, end; ignored && start < n; start = end) {
        Word leading = (Word)(items[start].key - low) >> ignored;
        for (end = start + 1; end < n && (Word)(items[end].key - low) >> ignored == leading;) end++;
        if (end - start > 1) sort_items(items + start, end - start, spare, counts);
    }
}

typedef GLUE(GLUE(int, ITEM_BITS), _t) Signed; // which more instruction sets can compare
typedef Signed Signeds __attribute__((vector_size(VECTOR_BYTES)));

// The positions in a short row's order. An element's rank is the number of those that go before it.
static void order_by_ranks(int64_t *order, const T *x, int64_t n, Word flip) {
    _Alignas(VECTOR_BYTES) Signed keys[LONGEST_RANKED], ranks[LANES];
    const Signeds lanes = {EACH_LANE(POSITION, )};
    flip ^= (Word)1 << (ITEM_BITS - 1);
    for (int64_t i = 0; i < n; i += LANES) store(keys + i, (Vec)(keys_of(load_some(x + i, min(n - i, LANES))) ^ flip));
    for (int64_t i = 0; i < n; i += LANES) {
        int64_t count = min(n - i, LANES);
        Signeds own = (Signeds)load(keys + i), overtaken = {0}, within = lanes, passed = {0};
        _Pragma("GCC unroll 4") for (int64_t j = 0; j < i; j++) overtaken += keys[j] > own;
        for (int64_t j = 0; j < count; j++)
            within += ((keys[i + j] > own) & (lanes > (Signed)j)) - ((keys[i + j] < own) & (lanes < (Signed)j));
        _Pragma("GCC unroll 4") for (int64_t j = i + count; j < n; j++) passed -= keys[j] < own;
        store(ranks, (Vec)((Signed)i + overtaken + within + passed));
        for (int64_t j = 0; j < count; j++) order[ranks[j]] = i + j;
    }
}

// A key that at least k elements reach, and few others: the kth best of the bests of several groups.
static Word estimate_bar(const T *x, int64_t n, int64_t k, Word flip) {
    int64_t groups = round_up(max(3 * k, FEWEST_GROUPS), LANES);
    if (groups > MOST_GROUPS || 2 * groups > n) return -1;
    Word bests[MOST_GROUPS], ranks[MOST_GROUPS], bar = 0;
    memset(bests, 0xff, sizeof bests);
    for (int64_t i = 0, g = 0; i + LANES <= n; i += LANES, g = g + LANES < groups ? g + LANES : 0) {
        __builtin_prefetch((const char *)(x + i) + AHEAD);
        Bits keys = keys_of(load(x + i)) ^ flip, best = (Bits)load(bests + g);
        store(bests + g, WHERE(keys < best, (Vec)keys, (Vec)best));
    }
    for (int64_t g = 0; g < groups; g += LANES) {
        Bits rank = {0}, best = (Bits)load(bests + g);
        for (int64_t other = 0; other < groups; other++) rank -= (Bits)(best > bests[other]);
        store(ranks + g, (Vec)rank);
    }
    for (int64_t g = 0; g < groups; g++) {
        Word reached = ranks[g] < (Word)k ? bests[g] : 0;
        bar = reached > bar ? reached : bar;
    }
    return bar;
}

static int64_t candidate_limit(int64_t n, int64_t k) { return min(n, 2 * k + FEWEST_CANDIDATES + LANES); }

static int64_t sorting_bytes(int64_t n, int64_t k) { return sizeof(Counts) + 2 * candidate_limit(n, k) * sizeof(Item); }

static Item *items_of(const Row *row) { return (Item *)((char *)row->scratch + sizeof(Counts)); }

// Elements that reach the bar are collected. Whenever the room is full, the best k are kept, and set a new bar.
// With k = n this is argsort.
static void row_topk(const Row *row) {
    const T *x = row->x;
    int64_t n = row->n, k = min(row->k, n), room = candidate_limit(n, k), count = 0, *out = row->out;
    Item *items = items_of(row);
    Word flip = -(Word)(row->attributes[0] != 0);
    if (n <= (8 * k < n ? ALWAYS_RANKED : LONGEST_RANKED)) {
        int64_t order[LONGEST_RANKED];
        order_by_ranks(row->k == n ? out : order, x, n, flip);
        for (int64_t i = 0; row->k != n && i < row->k; i++) out[i] = i < n ? order[i] : 0;
        return;
    }
    Word bar = estimate_bar(x, n, k, flip);
    if (room == n && bar == (Word)-1)
        for (; count < n; count++) items[count] = (Item){key_of(x[count]) ^ flip, count};
    for (int64_t i = count; i < n; i += LANES) {
        int64_t lanes = min(n - i, LANES);
        Bits keys = keys_of(lanes == LANES ? load(x + i) : load_part(x + i, lanes)) ^ flip;
        uint64_t flags = byte_flags((Bits)(keys <= bar)) & UINT64_MAX / ((1 << SIZE) - 1);
        if (!flags) continue;
        if (count + lanes > room) {
            sort_items(items, count, items + room, row->scratch);
            count = k;
            if (!items[k - 1].key) break;
            bar = items[k - 1].key - 1;
        }
        for (int lane; flags && (lane = __builtin_ctzll(flags) / SIZE) < lanes; flags &= flags - 1)
            items[count++] = (Item){key_of(x[i + lane]) ^ flip, i + lane};
    }
    sort_items(items, count, items + room, row->scratch);
    for (int64_t i = 0; i < row->k; i++) out[i] = i < count ? items[i].position : 0;
}

// A part sorts the keys in one range, which evenly spaced samples choose, and which it picks from the whole row.
static void sort_part(const Row *row, int part, int parts) {
    if (parts == 1) {
        row_topk(row);
        return;
    }
    const T *x = row->x;
    int64_t n = row->n, before = 0, count = 0;
    Word flip = -(Word)(row->attributes[0] != 0);
    Item samples[2 * SAMPLES];
    Counts counts;
    for (int i = 0; i < SAMPLES; i++) samples[i] = (Item){key_of(x[n / SAMPLES * i]) ^ flip};
    sort_items(samples, SAMPLES, samples + SAMPLES, counts);
    Word low = part ? samples[SAMPLES * part / parts].key : 0, last = -1;
    if (part + 1 < parts) {
        if ((last = samples[SAMPLES * (part + 1) / parts].key) == low) return;
        last--;
    }
    _Pragma("omp simd reduction(+ : before, count)") for (int64_t i = 0; i < n; i++) {
        Word key = key_of(x[i]) ^ flip;
        before += key < low, count += (key >= low) & (key <= last);
    }
    Item *items = items_of(row) + before;
    int64_t found = 0, *out = (int64_t *)row->out + before;
    for (int64_t i = 0; i < n && found < count; i++) {
        Word key = key_of(x[i]) ^ flip;
        items[found] = (Item){key, i};
        found += (Word)(key - low) <= (Word)(last - low);
    }
    sort_items(items, found, items + n, counts);
    for (int64_t i = 0; i < found; i++) out[i] = items[i].position;
}

static int64_t selecting_bytes(int64_t n, int64_t k) { return sizeof(Counts) + n * sizeof(Item); }

// Keeps only the elements whose leading digit is that of the wanted one, until few are left.
static void row_argselect(const Row *row) {
    const T *x = row->x;
    int64_t n = row->n, rank = clamp(row->attributes[0], 0, n - 1), *counts = row->scratch;
    if (n <= min(2 * ALWAYS_RANKED, LONGEST_RANKED)) {
        order_by_ranks(counts, x, n, 0);
        *(int64_t *)row->out = counts[rank];
        return;
    }
    Item *items = items_of(row);
    for (int64_t i = 0; i < n; i++) items[i] = (Item){key_of(x[i]), i};
    for (Range range; n > INSERTION_LIMIT && (range = range_of(items, n)).length;) {
        int shift = max(range.length - digit_bits(n), 0);
        memset(counts, 0, sizeof(int64_t) << digit_bits(n));
        for (int64_t i = 0; i < n; i++) counts[(Word)(items[i].key - range.low) >> shift]++;
        Word digit = 0;
        while (rank >= counts[digit]) rank -= counts[digit++];
        int64_t kept = 0;
        for (int64_t i = 0; i < n; i++) {
            Item item = items[kept] = items[i];
            kept += (Word)(item.key - range.low) >> shift == digit;
        }
        n = kept;
    }
    if (n <= INSERTION_LIMIT) insertion_sort(items, n);
    *(int64_t *)row->out = items[rank].position;
}

// NaN is above every number. That takes `care` only where the value is one.
INLINE bool goes_before(T element, T value, bool right, bool care) {
    if (care && is_nan(value)) return right || !is_nan(element);
    return right ? element <= value : element < value;
}

// A few searches advance in step, so that their cache misses overlap and none of them branches.
INLINE void search_some(int64_t *found, Table sequence, const T *values, int count, bool right, bool care) {
    int64_t places[SEARCHES] = {0};
    for (int64_t remaining = sequence.size, half; remaining; remaining -= half) {
        half = max(remaining >> 1, 1);
        const char *probes = sequence.at + (half - 1) * sequence.stride;
        UNROLL
        for (int i = 0; i < count; i++) {
            T element = *(const T *)(probes + i * sequence.step + places[i] * sequence.stride);
            places[i] += half & -(int64_t)goes_before(element, values[i], right, care);
        }
    }
    UNROLL
    for (int i = 0; i < count; i++) found[i] = places[i];
}

static void search(int64_t *found, Table sequence, const void *sought, int64_t n, bool right) {
    const T *values = sought;
    bool plain = !sequence.step && sequence.stride == SIZE && !is_nan(row_max(values, n));
    Table dense = {sequence.at, 0, SIZE, sequence.size};
    int64_t i = 0;
    for (; i + SEARCHES <= n; i += SEARCHES, sequence.at += SEARCHES * sequence.step) {
        if (!plain)
            search_some(found + i, sequence, values + i, SEARCHES, right, true);
        else if (right)
            search_some(found + i, dense, values + i, SEARCHES, true, false);
        else
            search_some(found + i, dense, values + i, SEARCHES, false, false);
    }
    for (; i < n; i++, sequence.at += sequence.step) search_some(found + i, sequence, values + i, 1, right, true);
}
