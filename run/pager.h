/* This process's cache, and the anonymous object that is its heap. */
#ifndef QUIRE_RUN_PAGER_H
#define QUIRE_RUN_PAGER_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include <quire.h>

/* What a process may have from the C library and the kernel before paging is worth its start. */
#define SMALL_LIMIT (UINT64_C(4) << 20)

struct pager {
    quire_cache *cache;
    quire_object *heap;
    uint64_t page_size;
    uint64_t max_budget;
};

extern struct pager pager;

/* Counts a small process's bytes in or out. */
void pager_adjust(int64_t bytes);

/* Whether new memory is to be paged. It starts paging if `size` more bytes would be too many. */
bool pager_wants(size_t size);

/* Starts paging now, if it can. */
bool pager_start(void);

/* Keeps a process that is still small from ever paging. False if that comes too late. */
bool pager_renounce(void);

/* Guards the start, and afterwards the address space: space.h, holds.h and files.h. It shelters the thread.
 */
void pager_lock(void);
void pager_unlock(void);

/* 0 if the library has no such counter. The thread is sheltered. */
uint64_t pager_counter(const char *name);

#endif
