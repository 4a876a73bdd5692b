/*
 * Remembers that a database has no journal and no log. SQLite asks after both at the start of every
 * transaction, and those would be the only system calls of a cached read.
 *
 * While the database is held, only this VFS can make a journal or a log that matters, so an answer is good
 * until qvfs_absence_forget(). Each thread remembers one connection's, by the addresses of their names.
 */
#ifndef QVFS_ABSENCE_H
#define QVFS_ABSENCE_H

#include <stdbool.h>

/* Says that this thread begins a transaction on the held database with these names. */
void qvfs_absence_watch(const char *journal, const char *log);

/* Where to look up and store that `name` is absent, or NULL if it is not watched. */
bool *qvfs_absence_of(const char *name);

/* Voids every thread's answers. Call it after making a journal or a log, changing a hold, or closing a
 * connection. */
void qvfs_absence_forget(void);

#endif
