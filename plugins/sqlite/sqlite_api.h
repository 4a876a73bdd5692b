/*
 * SQLite's interface. The static library is built with SQLITE_CORE and calls SQLite directly; the loadable
 * extension calls through the table that its host gave it.
 */
#ifndef QVFS_SQLITE_API_H
#define QVFS_SQLITE_API_H

#include <sqlite3ext.h>

SQLITE_EXTENSION_INIT3

#endif
