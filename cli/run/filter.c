#include "cli/run/filter.h"

#include <errno.h>

#ifdef RUN_OBSTACLE

int filter_install(void)
{
    return -ENOTSUP;
}

#else

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "run/calls.h"
#include "run/layout.h"

#define LOW_HALF(argument) (uint32_t)(offsetof(struct seccomp_data, args) + sizeof(uint64_t) * (argument))
#define HIGH_HALF(argument) (LOW_HALF(argument) + 4)

/* The filter answers getpgid() of a process that cannot exist, to show that it is there. */
enum { PROBE_PID = 0x51555245, PROBE_ANSWER = EALREADY };

struct program {
    struct sock_filter code[BPF_MAXINSNS];
    unsigned short length;
};

static void emit(struct program *program, uint16_t code, uint32_t value, size_t if_true, size_t if_false)
{
    program->code[program->length++] = (struct sock_filter){code, (uint8_t)if_true, (uint8_t)if_false, value};
}

static void load(struct program *program, uint32_t offset)
{
    emit(program, BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
}

static void finish(struct program *program, uint32_t action)
{
    emit(program, BPF_RET | BPF_K, action, 0, 0);
}

static void finish_if(struct program *program, uint32_t value, uint32_t action)
{
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1);
    finish(program, action);
}

/* The C library makes these with every signal blocked, and with whatever an unused register holds. */
static void pass_harmless(struct program *program, int number)
{
    static const uint32_t plain_commands[] = {F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC};

    if (number == SYS_futex) { /* a private wake-up does not touch its word */
        load(program, LOW_HALF(1));
        finish_if(program, FUTEX_WAKE_PRIVATE, SECCOMP_RET_ALLOW);
    } else if (number == SYS_fcntl) {
        load(program, LOW_HALF(1));
        for (size_t i = 0; i < sizeof plain_commands / sizeof *plain_commands; i++)
            finish_if(program, plain_commands[i], SECCOMP_RET_ALLOW);
    }
}

/* Its long jumps are aimed afterwards. */
static void emit_call(struct program *program, const struct call_shape *shape)
{
    size_t start = program->length;

    emit(program, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)shape->number, 0, 0);
    pass_harmless(program, shape->number);
    for (size_t i = 0; i < CALL_ARGUMENTS; i++) {
        if (shape->pointers[i].use == USE_NONE)
            continue;
        load(program, HIGH_HALF(i));
        emit(program, BPF_ALU | BPF_AND | BPF_K, (uint32_t)(~(PAGED_SIZE - 1) >> 32), 0, 0);
        emit(program, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(PAGED_BASE >> 32), 0, 1);
        emit(program, BPF_JMP | BPF_JA, 0, 0, 0);
    }
    finish(program, SECCOMP_RET_ALLOW);
    program->code[start].jf = (uint8_t)(program->length - start - 1);
}

static void emit_trap(struct program *program)
{
    uint32_t caller = offsetof(struct seccomp_data, instruction_pointer);

    for (uint32_t i = 0; i < program->length; i++) {
        if (program->code[i].code == (BPF_JMP | BPF_JA))
            program->code[i].k = program->length - i - 1;
    }
    load(program, caller + 4); /* nothing but the gate lies in its 4 GiB */
    finish_if(program, (uint32_t)(GATE_ADDRESS >> 32), SECCOMP_RET_ALLOW);
    finish(program, SECCOMP_RET_TRAP | TRAP_MARK);
}

static void assemble(struct program *program)
{
    load(program, offsetof(struct seccomp_data, arch));
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0);
    finish(program, SECCOMP_RET_ALLOW);
    load(program, offsetof(struct seccomp_data, nr));
    for (size_t i = 0; i < call_shape_count; i++)
        emit_call(program, &call_shapes[i]);
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, SYS_getpgid, 0, 3);
    load(program, LOW_HALF(0));
    finish_if(program, PROBE_PID, SECCOMP_RET_ERRNO | PROBE_ANSWER);
    finish(program, SECCOMP_RET_ALLOW);
    emit_trap(program);
}

int filter_install(void)
{
    static struct program program;

    if (getpgid(PROBE_PID) < 0 && errno == PROBE_ANSWER)
        return 0;
    assemble(&program);
    /* It is no sandbox, so older kernels need not slow the program with their defences against speculation.
     */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                &(struct sock_fprog){program.length, program.code}))
        return -errno;
    return 0;
}

#endif
