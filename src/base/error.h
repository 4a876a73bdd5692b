/*
 * The message behind quire_last_error(). Lower layers return an errno and may note its cause; the public
 * call adds what it was doing, and to which object.
 */
#ifndef QUIRE_BASE_ERROR_H
#define QUIRE_BASE_ERROR_H

#include "os/compiler.h"

/* The most bytes in a message, with its NUL. */
#define ERROR_MESSAGE_SIZE 2560

/* Notes why this thread is about to fail with `error`, and returns it. */
int error_cause(int error, const char *format, ...) PRINTF_LIKE(2, 3);

/* The cause that this thread has noted for `error`, or else the errno's text. */
const char *error_cause_text(int error);

/* Forgets a cause that led to no failure. */
void error_forget(void);

/* Sets the message to "<format>: <the cause, or the errno's text>", and returns `error`. */
int error_report(int error, const char *format, ...) PRINTF_LIKE(2, 3);

const char *error_message(void);

/* The text of a negative errno. */
const char *error_text(int error);

#endif
