/* The program's threads and stacks. The kernel writes signal frames to a stack, so none may be paged. */
#ifndef QUIRE_RUN_THREADS_H
#define QUIRE_RUN_THREADS_H

void threads_set_up(void);
void threads_note_fork(void);

#endif
