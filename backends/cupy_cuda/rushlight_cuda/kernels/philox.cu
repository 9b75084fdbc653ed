// Philox4x32-10, with the constants of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
// A thread makes the four words of one counter.

#include "arguments.cuh"

KERNEL {
    const Index n = arguments.n, groups = divide_up(n, 4);
    const Index place = thread_number() / groups, group = thread_number() % groups;
    if (place >= Index(arguments.places)) return;
    const Rows rows = locate(arguments, place);
    const u64 key = rows.key[0], counter = u64(rows.counter[0]) + group;
    u32 low_key = u32(key), high_key = u32(key >> 32), words[4] = {u32(counter), u32(counter >> 32), 0, 0};
    UNROLL
    for (int pass = 0; pass < 10; pass++) {
        const u64 left = u64(words[0]) * 0xD2511F53u, right = u64(words[2]) * 0xCD9E8D57u;
        words[0] = u32(right >> 32) ^ words[1] ^ low_key, words[1] = u32(right);
        words[2] = u32(left >> 32) ^ words[3] ^ high_key, words[3] = u32(left);
        low_key += 0x9E3779B9u, high_key += 0xBB67AE85u;
    }
    UNROLL
    for (int i = 0; i < 4; i++)
        if (4 * group + i < n) rows.words.set(4 * group + i, words[i]);
}
