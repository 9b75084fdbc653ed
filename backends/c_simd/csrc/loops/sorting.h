// Stable sorting, by the digits of an unsigned key that is ordered as the elements are.
#include "loops/vector.h"

enum { INSERTION_LIMIT = 32, DIGITS = 3, DIGIT_BITS = 11, FEWEST_CANDIDATES = 8 };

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

INLINE int bit_length(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }

static void insertion_sort(Item *items, int64_t n) {
    for (int64_t i = 1; i < n; i++) {
        Item item = items[i];
        int64_t place = i;
        for (; place && items[place - 1].key > item.key; place--) items[place] = items[place - 1];
        items[place] = item;
    }
}

// Sorts by the leading three digits in which the keys differ, the lowest first, and then each run that ties in those.
static void sort_items(Item *items, int64_t n, Item *spare, Counts counts) {
    if (n <= INSERTION_LIMIT) {
        insertion_sort(items, n);
        return;
    }
    Word low = items[0].key, high = low;
    for (int64_t i = 1; i < n; i++) {
        low = items[i].key < low ? items[i].key : low;
        high = items[i].key > high ? items[i].key : high;
    }
    if (low == high) return;
    int bits = min(bit_length(n) - 1, DIGIT_BITS), length = bit_length(high - low),
        ignored = max(length - DIGITS * bits, 0);
    uint64_t mask = (1 << bits) - 1;
    for (int d = 0; d < DIGITS; d++) memset(counts[d], 0, sizeof(int64_t) << bits);
    for (int64_t i = 0; i < n; i++) {
        uint64_t digits = (uint64_t)(items[i].key - low) >> ignored;
        UNROLL
        for (int d = 0; d < DIGITS; d++) counts[d][digits >> d * bits & mask]++;
    }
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

static int64_t candidate_limit(int64_t n, int64_t k) { return min(n, k + max(k, FEWEST_CANDIDATES)); }

static int64_t sorting_bytes(int64_t n, int64_t k) { return sizeof(Counts) + 2 * candidate_limit(n, k) * sizeof(Item); }

// Elements that beat the kth best so far are collected. Whenever the room is full, only the best k are kept.
// With k = n this is argsort.
static void row_topk(const Row *row) {
    const T *x = row->x;
    bool largest = row->flags[0];
    int64_t n = row->n, k = min(row->k, n), room = candidate_limit(n, k), count = room, *out = row->out;
    Item *items = (Item *)((char *)row->scratch + sizeof(Counts));
    Word flip = -(Word)largest;
    for (int64_t i = 0; i < room; i++) items[i] = (Item){key_of(x[i]) ^ flip, i};
    for (int64_t i = room;;) {
        sort_items(items, count, items + room, row->scratch);
        if (i == n) break;
        Item worst = items[k - 1];
        Vec bar = splat(x[worst.position]);
        for (count = k; i < n && count < room;) {
            if (i + LANES <= n) {
                uint64_t flags = byte_flags(~(Bits)(largest ? load(x + i) <= bar : load(x + i) >= bar));
                i += flags ? __builtin_ctzll(flags) / SIZE : LANES;
                if (!flags) continue;
            }
            items[count] = (Item){key_of(x[i]) ^ flip, i};
            count += items[count].key < worst.key;
            i++;
        }
    }
    for (int64_t i = 0; i < row->k; i++) out[i] = i < k ? items[i].position : 0;
}

MAP_LOOP(sorts_before) {
    SIMD
    for (int64_t i = 0; i < n; i++) {
        T a = ((const T *)as)[i], b = ((const T *)bs)[i];
        ((uint8_t *)to)[i] = !(a >= b) & !is_nan(a);
    }
    return true;
}
