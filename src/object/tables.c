#include "object/tables.h"

#include "frame/ledger.h"
#include "os/memory.h"

#include <string.h>

void *tables_allocate(struct tables *tables, size_t size)
{
    void *memory = os_allocate(size);

    tables->size += memory ? ledger_heap_size(size) : 0;
    return memory;
}

void tables_free(struct tables *tables, void *memory, size_t size)
{
    if (!memory)
        return;
    tables->size -= ledger_heap_size(size);
    os_free(memory);
}

void tables_lock(struct tables *tables)
{
    ASSERT_NO_LOCK();
    os_mutex_lock(&tables->mutex);
}

void tables_unlock(struct tables *tables)
{
    if (tables->size < tables->charged)
        ledger_refund(tables->frames, tables->charged - tables->size);
    if (tables->size <= tables->charged || ledger_charge(tables->frames, tables->size - tables->charged))
        tables->charged = tables->size;
    os_mutex_unlock(&tables->mutex);
}

static bool widen(struct tables *tables, struct column *column, struct lock *lock)
{
    struct column old = *column;
    uint32_t room = old.room ? 2 * old.room : 16;
    char **chunks = tables_allocate(tables, room * sizeof *chunks);

    if (!chunks)
        return false;
    if (old.count)
        memcpy(chunks, old.chunks, old.count * sizeof *chunks);
    lock_acquire(lock);
    column->chunks = chunks;
    column->room = room;
    lock_release(lock);
    tables_free(tables, old.chunks, old.room * sizeof *chunks);
    return true;
}

bool column_cover(struct tables *tables, struct column *column, struct lock *lock, uint64_t bytes)
{
    while (column->count * (uint64_t)COLUMN_CHUNK < bytes) {
        bool has_room = column->count < column->room || widen(tables, column, lock);
        char *chunk = has_room ? tables_allocate(tables, COLUMN_CHUNK) : NULL;

        if (!chunk)
            return false;
        lock_acquire(lock);
        column->chunks[column->count++] = chunk;
        lock_release(lock);
    }
    return true;
}

void column_free(struct tables *tables, struct column column)
{
    for (uint32_t i = 0; i < column.count; i++)
        tables_free(tables, column.chunks[i], COLUMN_CHUNK);
    tables_free(tables, column.chunks, column.room * sizeof *column.chunks);
}
