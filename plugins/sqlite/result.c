#include "result.h"

#include <errno.h>
#include <quire.h>
#include <string.h>

#include "sqlite_api.h"

int qvfs_quire_failure(int error, int code)
{
    if (error == -ENOSPC || error == -EDQUOT)
        code = SQLITE_FULL;
    else if (error == -ENOMEM)
        code = SQLITE_IOERR_NOMEM;
    sqlite3_log(code, "quire: %s", quire_last_error());
    errno = -error;
    return code;
}

int qvfs_system_failure(int code, const char *action, const char *path)
{
    int error = errno;
#ifdef __GLIBC__
    char text[128];
    const char *cause = strerror_r(error, text, sizeof text);
#else
    const char *cause = strerror(error); /* musl's texts are constants */
#endif

    /* The path comes last, because SQLite cuts a long message short. */
    sqlite3_log(code, "quire: %s: cannot %s %s", cause, action, path);
    errno = error;
    return code;
}
