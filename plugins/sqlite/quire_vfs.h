/*
 * SQLite on Quire, for programs that link it in: -lquire_vfs -lquire -lsqlite3.
 *
 * A process holds a database that it opens with this VFS, from its first read until its last connection
 * closes. Other processes get SQLITE_BUSY meanwhile.
 */
#ifndef QUIRE_VFS_H
#define QUIRE_VFS_H

#ifdef __cplusplus
extern "C" {
#endif

/* The VFS's name, for sqlite3_open_v2() and for "vfs=" in a URI. */
#define QUIRE_VFS_NAME "quire"

/*
 * Registers the VFS, and with a nonzero `make_default` makes it the one that an open gets when it names
 * none. Returns an SQLite result code. Any thread may call it, any number of times.
 */
int quire_vfs_register(int make_default);

#ifdef __cplusplus
}
#endif

#endif
