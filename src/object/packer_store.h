/* Making pages' records, and dropping them. A record is named here as a home is: FIRST_ENTRY plus its entry.
 */
#ifndef QUIRE_OBJECT_PACKER_STORE_H
#define QUIRE_OBJECT_PACKER_STORE_H

#include "object/object.h"

/* Whether an object's next victim is worth compressing. Under any lock. */
bool packer_wants_page(const struct object *object);

/* Hears of `count` pages that go straight to swap, and now and then tries the first. No lock may be held. */
void packer_probe(const struct object *object, const char *page, uint32_t count);

/* Compacts and spills, so that PACK_MOST pages will fit. It blocks. 0 or -ENOMEM. */
int packer_make_room(struct vm *vm);

/*
 * Compresses a page that nothing is changing, at a desk from `codecs`. -EAGAIN if there is no frame or entry
 * just now; any other error says why the log is full.
 */
int packer_store(const struct object *object, char *desk, const char *page, uint32_t *name);

/* The rest are called under the page's stripe. A block that the record had reserved becomes the caller's. */
void packer_drop(struct vm *vm, uint32_t name);

/* The block that is reserved for the page's next write, or UINT32_MAX. */
uint32_t packer_reserved_block(struct vm *vm, uint32_t name);

/* False if there is no free entry. */
bool packer_reserve_block(struct vm *vm, uint32_t name, uint32_t block);

/* Closes gaps until they are a small part of the log. No lock may be held. */
void packer_compact(struct vm *vm);

#endif
