/* An HTTP server on loopback for one file of a pattern, with HEAD and ranged GET. */
#ifndef QUIRE_TEST_MD_HTTP_H
#define QUIRE_TEST_MD_HTTP_H

#include <stdint.h>
#include <sys/types.h>

/* Starts it in a child, on a port that the kernel chooses. */
pid_t http_start(uint64_t size, uint64_t tag, uint16_t *port);

#endif
