/* The actions of `quire md`. Each returns the exit status. */
#ifndef QUIRE_CLI_MD_ACTIONS_H
#define QUIRE_CLI_MD_ACTIONS_H

#include "md/server.h"

/* The command line, checked. */
struct md_request {
    const char *name;
    const char *type;
    const char *file;
    uint64_t size;
    uint64_t memory;
    bool read_only;
    struct server_options server;
    bool json;
    bool force;
};

/* These have the disk's lock. */
int md_create(const struct disk_home *home, const struct md_request *request);
int md_attach(const struct disk_home *home, const struct md_request *request);
int md_resize(const struct disk_home *home, const struct md_request *request);
int md_destroy(const struct disk_home *home, const struct md_request *request);

int md_list(const struct md_request *request);

#endif
