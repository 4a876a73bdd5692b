#include "queue/bounces.h"

#include "frame/ledger.h"
#include "reclaim/reclaim.h"

/* Each piece is an operation of its own, so it is a few pages; no more, since every queue keeps one buffer.
 */
#define LEAST_SIZE (UINT64_C(16) << 10)

/* A queue that is never reaped keeps its buffers, so they may take only this part of the frames. */
#define SHARE 64

int bounces_open(struct bounces *bounces, struct vm *vm)
{
    int error = 0;

    bounces->vm = vm;
    bounces->size = max_u64(LEAST_SIZE, vm->frames.page_size);
    bounces->first = reclaim_allocate(vm, bounces->size, &error);
    return error;
}

void bounces_close(struct bounces *bounces)
{
    vm_free(bounces->vm, bounces->first, bounces->size);
}

char *bounce_take(struct bounces *bounces)
{
    struct vm *vm = bounces->vm;

    if (!bounces->is_first_taken) {
        bounces->is_first_taken = true;
        return bounces->first;
    }
    if ((bounces->others + UINT64_C(1)) * pages_in(vm, bounces->size) > vm_capacity(vm) / SHARE)
        return NULL;
    reclaim_now(vm, ledger_cost(&vm->frames, ledger_heap_size(bounces->size)) + vm->limits.claim, NULL);

    char *bounce = vm_allocate(vm, bounces->size);
    bounces->others += bounce != NULL;
    return bounce;
}

void bounce_give(struct bounces *bounces, char *bounce)
{
    if (bounce == bounces->first) {
        bounces->is_first_taken = false;
    } else {
        bounces->others--;
        vm_free(bounces->vm, bounce, bounces->size);
    }
}
