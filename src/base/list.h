/* Circular doubly linked lists whose links live in their members. */
#ifndef QUIRE_BASE_LIST_H
#define QUIRE_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

/* A list's head, or a member's link. A link that is on no list is zeroed. */
struct link {
    struct link *previous, *next;
};

#define list_each(item, head) \
    for (struct link * (item) = (head)->next; (item) != (head); (item) = (item)->next)

static inline void list_init(struct link *head)
{
    head->previous = head->next = head;
}

static inline bool list_empty(const struct link *head)
{
    return head->next == head;
}

static inline bool list_linked(const struct link *link)
{
    return link->next != NULL;
}

static inline void list_append(struct link *head, struct link *link)
{
    link->previous = head->previous;
    link->next = head;
    head->previous->next = link;
    head->previous = link;
}

static inline void list_remove(struct link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->previous = link->next = NULL;
}

/* The list is not empty. */
static inline struct link *list_take_first(struct link *head)
{
    struct link *link = head->next;

    head->next = link->next;
    link->next->previous = head;
    link->previous = link->next = NULL;
    return link;
}

static inline void list_move_first(struct link *head, struct link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_append(head->next, link);
}

#endif
