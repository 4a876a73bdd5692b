#include "object/tables.h"

#include "frame/ledger.h"
#include "os/memory.h"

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
