/* Failures, turned into SQLite's result codes and written to its log. */
#ifndef QVFS_RESULT_H
#define QVFS_RESULT_H

/*
 * For a Quire call that gave the negative `error`. Returns SQLITE_FULL for a full disk, SQLITE_IOERR_NOMEM
 * for lack of memory, and otherwise `code`. Leaves the error in errno, for sqlite3_system_errno().
 */
int qvfs_quire_failure(int error, int code);

/* For a system call that failed with errno, while trying to `action` the file at `path`. Returns `code`. */
int qvfs_system_failure(int code, const char *action, const char *path);

#endif
