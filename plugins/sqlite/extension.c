/* The entry point of the loadable extension. */
#include "quire_vfs.h"
#include "sqlite_api.h"

SQLITE_EXTENSION_INIT1

/* The first release with everything that the VFS calls and is told: sqlite3_filename_wal(), CKPT_DONE. */
#define OLDEST_SQLITE 3032000

/* SQLite makes this name from the letters of the file's. */
__attribute__((visibility("default"))) int sqlite3_quirevfs_init(sqlite3 *db, char **message,
                                                                 const sqlite3_api_routines *api);

int sqlite3_quirevfs_init(sqlite3 *db, char **message, const sqlite3_api_routines *api)
{
    (void)db;
    SQLITE_EXTENSION_INIT2(api)
    if (sqlite3_libversion_number() < OLDEST_SQLITE) {
        *message = sqlite3_mprintf("quire_vfs needs SQLite 3.32 or later, not %s", sqlite3_libversion());
        return SQLITE_ERROR;
    }
    int rc = quire_vfs_register(0);
    if (rc != SQLITE_OK) {
        *message = sqlite3_mprintf("cannot register the quire VFS: %s", sqlite3_errstr(rc));
        return rc;
    }
    /* The VFS outlives the connection that loaded it. */
    return SQLITE_OK_LOAD_PERMANENTLY;
}
