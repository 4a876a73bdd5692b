#include "drive/operation.h"

/* Whether the result of a step or of its work calls for the next step at once. */
static bool goes_on(struct operation *operation, int result)
{
    ASSERT_NO_LOCK();
    if (result == STEP_PAUSE)
        os_back_off(&operation->pauses);
    else if (result == STEP_WORK || result == STEP_WAIT)
        operation->pauses = 0;
    return result == STEP_AGAIN || result == STEP_PAUSE;
}

int operation_try(struct operation *operation)
{
    int result = STEP_AGAIN;

    do
        result = operation->step(operation);
    while ((operation->may_block || result != STEP_PAUSE || operation->pauses < OS_WAKEFUL_TURNS) &&
           goes_on(operation, result));
    return result;
}

int operation_advance(struct operation *operation)
{
    operation->may_block = true;
    for (;;) {
        int result = operation_try(operation);

        while (result == STEP_WORK)
            result = operation->work(operation);
        if (goes_on(operation, result))
            continue;
        if (result != STEP_WAIT || !operation->event || operation->event == operation->armed)
            return result;
        operation->armed = operation->event;
        operation->ticket = event_arm(operation->event);
    }
}

void operation_sleep(struct operation *operation)
{
    uint64_t now = operation->event ? 0 : os_now();

    if (operation->event)
        event_sleep(operation->event, operation->ticket, operation->deadline, operation->what);
    else if (now < operation->deadline)
        os_sleep(operation->deadline - now);
    operation->armed = NULL;
}

int operation_run(struct operation *operation)
{
    int result = STEP_AGAIN;

    while ((result = operation_advance(operation)) == STEP_WAIT)
        operation_sleep(operation);
    return result;
}
