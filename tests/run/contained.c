/*
 * Usage: run_contained [--no-seccomp] PROGRAM [ARGUMENT...]
 * Runs a program as a default container would: as a plain user, with userfaultfd and io_uring denied.
 */
#include <errno.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOBODY = 65534, EXIT_SKIP = 77 };

static bool deny(unsigned number)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 &(struct sock_fprog){sizeof code / sizeof *code, code}) == 0;
}

int main(int argc, char **argv)
{
    bool denies_filters = argc > 1 && strcmp(argv[1], "--no-seccomp") == 0;
    char **program = argv + 1 + denies_filters;

    if (!program[0] || (geteuid() == 0 && (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY))) ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || !deny(SYS_userfaultfd) || !deny(SYS_io_uring_setup) ||
        (denies_filters && !deny(SYS_seccomp))) {
        perror("cannot act as a container");
        return EXIT_SKIP;
    }
    execvp(program[0], program);
    perror(program[0]);
    return EXIT_SKIP;
}
