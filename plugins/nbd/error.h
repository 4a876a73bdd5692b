/* The text behind quire_nbd_last_error(). */
#ifndef QUIRE_NBD_ERROR_H
#define QUIRE_NBD_ERROR_H

/* Records this thread's failure, and returns `error`. */
__attribute__((format(printf, 2, 3))) int remote_fail(int error, const char *format, ...);

#endif
