// First fit, from a list of free blocks in the order of their addresses. ziglang's allocator wants pages of 64 KiB.
#include <stdlib.h>
#include <string.h>

#include "../runtime/runtime.h"

void *sbrk(intptr_t more);

// What a caller gets begins at `next`, on a multiple of ALIGNMENT. `size` is the whole block's, and such a multiple too.
typedef struct Block {
    size_t size;
    struct Block *next;
} Block;

enum { ALIGNMENT = 16, HEADER = offsetof(Block, next) };

static Block *free_blocks;

static Block *block_of(void *pointer) { return (Block *)((char *)pointer - HEADER); }
static Block *end_of(Block *block) { return (Block *)((char *)block + block->size); }

// Shortens a block to `size`, and returns the rest as another.
static Block *split(Block *block, size_t size) {
    Block *rest = (Block *)((char *)block + size);
    rest->size = block->size - size;
    block->size = size;
    return rest;
}

__attribute__((noinline)) static void release(Block *block) {
    Block *before = NULL, *after = free_blocks;
    for (; after && after <= block; after = after->next) before = after;
    if (before && end_of(before) > block) __builtin_debugtrap();  // it is free already
    if (end_of(block) == after) block->size += after->size, after = after->next;
    block->next = after;
    if (!before) free_blocks = block;
    else if (end_of(before) == block) before->size += block->size, before->next = after;
    else before->next = block;
}

REPLACEABLE void *malloc(size_t size) {
    if (size > PTRDIFF_MAX - 2 * ALIGNMENT) return NULL;
    size = (size + HEADER + ALIGNMENT - 1) & -ALIGNMENT;
    for (;;) {
        Block **link = &free_blocks, *last = NULL;
        for (; *link && (*link)->size < size; link = &last->next) last = *link;
        if (*link) {
            Block *block = *link;
            *link = block->next;
            if (block->size > size) release(split(block, size));
            return &block->next;
        }
        char *top = sbrk(0);
        size_t padding = -(uintptr_t)(top + HEADER) % ALIGNMENT;
        size_t missing = size - (last && (char *)end_of(last) == top ? last->size : 0);
        if (sbrk(padding + missing) != top) return NULL;
        Block *added = (Block *)(top + padding);
        added->size = missing;
        release(added);
    }
}

REPLACEABLE void free(void *pointer) {
    if (pointer) release(block_of(pointer));
}

REPLACEABLE void *calloc(size_t count, size_t size) {
    void *pointer = __builtin_mul_overflow(count, size, &size) ? NULL : malloc(size);
    return pointer ? memset(pointer, 0, size) : NULL;
}

REPLACEABLE void *realloc(void *pointer, size_t size) {
    size_t room = pointer ? block_of(pointer)->size - HEADER : 0;
    if (pointer && size <= room) return pointer;
    void *larger = malloc(size);
    if (larger) memcpy(larger, pointer, room), free(pointer);
    return larger;
}

REPLACEABLE void *aligned_alloc(size_t alignment, size_t size) {
    if (alignment & (alignment - 1) || size + alignment < size) return NULL;
    if (alignment <= ALIGNMENT) return malloc(size);
    char *pointer = malloc(size + alignment - ALIGNMENT);
    size_t skipped = -(uintptr_t)pointer % alignment;
    if (skipped) split(block_of(pointer), skipped), free(pointer);
    return pointer + skipped;
}

REPLACEABLE void *memalign(size_t alignment, size_t size) { return aligned_alloc(alignment, size); }

REPLACEABLE int posix_memalign(void **result, size_t alignment, size_t size) {
    enum { ENOMEM = 12, EINVAL = 22 };
    if (alignment < sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
    void *pointer = aligned_alloc(alignment, size);
    return pointer ? (*result = pointer, 0) : ENOMEM;
}
