#include "run/cancel.h"

#include <gnu/lib-names.h>
#include <string.h>

#include "run/gate.h"
#include "run/process.h"

/*
 * Before 2.41, glibc makes cancellation asynchronous round such a call, which holds in the handler too. Since
 * then it asks whether the thread is in __syscall_cancel_arch(), which is in assembly and has no symbol.
 */
bool is_cancellation_point(const void *address)
{
    /* mov 16(%rsp), %r9; mov %r11, 8(%rsp); syscall */
    static const uint8_t ending[] = {0x4c, 0x8b, 0x4c, 0x24, 0x10, 0x4c, 0x89, 0x5c, 0x24, 0x08, 0x0f, 0x05};
    const char *start = (const char *)address - sizeof ending;

    return is_libc_code(start) && memcmp(start, ending, sizeof ending) == 0;
}

/* An .eh_frame section which says that the gate is a leaf with no frame. */
extern const char gate_frames[] __attribute__((visibility("hidden")));
_Static_assert(GATE_ADDRESS == UINT64_C(0x4bff00000000), "gate_frames has the address");
__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "gate_frames:\n"
        ".long 20, 0\n"               /* a CIE */
        ".byte 1, 0, 1, 0x78, 16\n"   /* version, no augmentation, alignments, return address column */
        ".byte 0x0c, 7, 8, 0x90, 1\n" /* the CFA is %rsp + 8, with the return address under it */
        ".balign 8, 0\n"
        ".long 20, 28\n" /* an FDE, and the distance back to its CIE */
        ".quad 0x4bff00000000, 4096\n"
        ".long 0\n"
        ".popsection\n");

static _Atomic(void *) register_frame;

static void describe_gate(void)
{
    ((void (*)(const void *))(uintptr_t)register_frame)(gate_frames);
}

/*
 * Unwinding would stop at the gate, and skip destructors and the release of stdio's locks. The C library
 * loads the same unwinder at this point. That takes the loader's lock, so it stays outside the `once`.
 */
static int interposed_pthread_cancel(pthread_t thread)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (!process_is_unfit) {
        shelter_enter();
        void *unwinder = register_frame ? NULL : next()->dlopen(LIBGCC_S_SO, RTLD_NOW | RTLD_LOCAL);
        if (unwinder)
            register_frame = dlsym(unwinder, "__register_frame");
        if (register_frame)
            pthread_once(&once, describe_gate);
        shelter_leave();
    }
    return next()->pthread_cancel(thread);
}
EXPORT(pthread_cancel, interposed_pthread_cancel);
