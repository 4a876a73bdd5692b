/* Tells the URI parameters that are meant for Quire from those of SQLite, which grow with each version. */
#ifndef QVFS_NAMES_H
#define QVFS_NAMES_H

#include <stdbool.h>

/* Whether `key` is "budget" or the name of a setting, or a slip of the hand away from one. */
bool qvfs_name_resembles_ours(const char *key);

#endif
