/*
 * Makes a signal stop the server even while clients are connected.
 *
 * nbdkit looks at its quit flag only between a connection's requests. With an idle client it would wait for
 * ever, and the SIGKILL that follows a SIGTERM would find dirty pages. So on such a signal a thread shuts the
 * reading side of the clients' sockets. Requests that have arrived are still answered.
 */
#ifndef QUIRE_NBDKIT_STOP_H
#define QUIRE_NBDKIT_STOP_H

/* Call once nbdkit has set its signal handlers and forked. */
int stop_watch_start(void);

void stop_watch_end(void);

#endif
