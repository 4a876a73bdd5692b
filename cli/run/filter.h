/* The seccomp filter, which traps the system calls that are given a pointer into paged memory. */
#ifndef QUIRE_CLI_RUN_FILTER_H
#define QUIRE_CLI_RUN_FILTER_H

/* Installs it for this process and all that it starts, unless it is there. Gives 0 or a negative errno. */
int filter_install(void);

#endif
