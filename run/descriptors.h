/* Quire's descriptors and the ledger's. They lie at high numbers, and to the program they seem closed. */
#ifndef QUIRE_RUN_DESCRIPTORS_H
#define QUIRE_RUN_DESCRIPTORS_H

#include "run/gate.h"

void descriptors_set_up(int ledger_fd);

/* close, close_range, dup2 or dup3. Gives the result or a negative errno. */
long descriptors_perform(const struct call *call);

/* What Quire's calls are renamed to. */
int inner_open(const char *path, int flags, mode_t mode);
int inner_mkostemp(char *pattern, int flags);
int inner_eventfd(unsigned count, int flags);
int inner_epoll_create1(int flags);
int inner_close(int fd);

#endif
