#include "error.h"

#include "quire-nbd.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[512];

int remote_fail(int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return error;
}

const char *quire_nbd_last_error(void)
{
    return message;
}
