#include "base/error.h"

#include "os/thread.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct messages {
    int cause_error;
    char cause[1792]; /* room for the list of all counters */
    char message[ERROR_MESSAGE_SIZE];
    char text[64];
};

static struct messages *own_messages(void)
{
    return os_scratch(sizeof(struct messages));
}

int error_cause(int error, const char *format, ...)
{
    struct messages *messages = own_messages();
    va_list arguments;

    if (!messages)
        return error;
    va_start(arguments, format);
    (void)vsnprintf(messages->cause, sizeof messages->cause, format, arguments);
    va_end(arguments);
    messages->cause_error = error;
    return error;
}

const char *error_cause_text(int error)
{
    const struct messages *messages = os_local.scratch;

    return messages && messages->cause_error == error ? messages->cause : error_text(error);
}

void error_forget(void)
{
    struct messages *messages = os_local.scratch;

    if (messages)
        messages->cause_error = 0;
}

int error_report(int error, const char *format, ...)
{
    struct messages *messages = own_messages();
    char what[sizeof messages->message - sizeof messages->cause - 2];
    va_list arguments;

    if (!messages)
        return error;
    va_start(arguments, format);
    (void)vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    (void)snprintf(messages->message, sizeof messages->message, "%s: %s", what, error_cause_text(error));
    messages->cause_error = 0;
    return error;
}

const char *error_message(void)
{
    const struct messages *messages = os_local.scratch;

    return messages ? messages->message : "";
}

const char *error_text(int error)
{
#ifdef __GLIBC__
    struct messages *messages = own_messages();

    return messages ? strerror_r(-error, messages->text, sizeof messages->text) : "error";
#else
    return strerror(-error);
#endif
}
