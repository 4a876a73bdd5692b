/* The VFS: SQLite's own for Unix, with main databases opened on Quire. */
#include "quire_vfs.h"

#include <errno.h>
#include <unistd.h>

#include "absence.h"
#include "file.h"

static sqlite3_vfs *stock_vfs;
static sqlite3_vfs quire_vfs;

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *out_flags)
{
    (void)vfs;
    if (name && (flags & SQLITE_OPEN_MAIN_DB))
        return qvfs_file_open(stock_vfs, name, file, flags, out_flags);

    int rc = stock_vfs->xOpen(stock_vfs, name, file, flags, out_flags);
    if (flags & (SQLITE_OPEN_MAIN_JOURNAL | SQLITE_OPEN_WAL))
        qvfs_absence_forget();
    return rc;
}

static int access_file(sqlite3_vfs *vfs, const char *name, int question, int *answer)
{
    bool *absent = question == SQLITE_ACCESS_EXISTS ? qvfs_absence_of(name) : NULL;

    (void)vfs;
    /* Not the stock answer, which calls an empty file absent: whoever has that open can fill it unseen. */
    if (absent && !*absent)
        *absent = access(name, F_OK) < 0 && errno == ENOENT;
    if (!absent || !*absent)
        return stock_vfs->xAccess(stock_vfs, name, question, answer);
    *answer = 0;
    return SQLITE_OK;
}

/*
 * SQLite calls xFetch only where mmap_size is above 0, and a VFS has no say in that, so this runs on each
 * new connection. The setting reaches attached and temporary databases too; the least value turns pins on
 * without making those of another VFS read through mmap.
 */
static int use_pins(sqlite3 *db, char **message, const sqlite3_api_routines *api)
{
    sqlite3_vfs *vfs = NULL;
    sqlite3_int64 mmap_size = -1;

    (void)api;
    if (sqlite3_file_control(db, "main", SQLITE_FCNTL_VFS_POINTER, &vfs) != SQLITE_OK || vfs != &quire_vfs)
        return SQLITE_OK;
    if (sqlite3_file_control(db, "main", SQLITE_FCNTL_MMAP_SIZE, &mmap_size) == SQLITE_OK && mmap_size > 0)
        return SQLITE_OK;
    return sqlite3_exec(db, "PRAGMA mmap_size=1", NULL, NULL, message);
}

static void describe_vfs(void)
{
    stock_vfs = sqlite3_vfs_find("unix");
    if (!stock_vfs)
        return;
    quire_vfs = *stock_vfs;
    quire_vfs.iVersion = stock_vfs->iVersion < 3 ? stock_vfs->iVersion : 3;
    quire_vfs.szOsFile += (int)sizeof(struct qvfs_file);
    quire_vfs.pNext = NULL;
    quire_vfs.zName = QUIRE_VFS_NAME;
    quire_vfs.xOpen = open_file;
    quire_vfs.xAccess = access_file;
}

int quire_vfs_register(int make_default)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, describe_vfs);
    if (!stock_vfs)
        return SQLITE_ERROR;
    /* Registering again would take away its place as the default. A second copy of this code defers too. */
    sqlite3_vfs *known = sqlite3_vfs_find(QUIRE_VFS_NAME);
    int rc =
        known && !make_default ? SQLITE_OK : sqlite3_vfs_register(known ? known : &quire_vfs, make_default);
    return rc == SQLITE_OK ? sqlite3_auto_extension((void (*)(void))use_pins) : rc;
}
