#include "policy/main_queue.h"

/* Epochs for which a shortage is remembered, at least: longer than any burst of victims takes to refill. */
#define SPELL (EPOCHS / 8)

/* So many pages in a row, each idle for longer than the challenger was, show a new working set. */
#define STALE_RUN 64U
/*
 * A stream's page is cheap to read again, and among pages that are used at random some are always idle by
 * chance. So short of a stale run, a stream displaces only a page that has been idle this many times as long.
 */
#define STREAM_HANDICAP 2U
/* A stream is under way for this many epochs after the one in which it last brought a page in. */
#define STREAM_PAUSE 2U

/* While mapped pages are presumed in use, PROBE_RUN contests in each PROBE_PERIOD may displace one. */
#define PROBE_RUN 16U
#define PROBE_PERIOD 256U
/* The hand leaps this far for each that comes back, so crossing a hot set costs under 2% of it. */
#define PROBE_LEAP 64U

/* Fewer quick returns than this part of the cache may only be pages on probation, showing their use. */
#define THRASH_PART 8U

/* Frames that are off the queues come out of a long SMALL before they come out of MAIN_ASSURED. */
static double small_pages(const struct policy *policy)
{
    double wanted = policy->small_share * policy->capacity;
    double spare = policy->capacity - MAIN_ASSURED * policy->frames;
    double pressed = SHARE_PRESSED * policy->capacity;
    double most = spare > pressed ? spare : pressed;

    return wanted < most ? wanted : most;
}

uint32_t main_limit(const struct policy *policy)
{
    uint32_t share = (uint32_t)small_pages(policy);
    uint32_t least = (uint32_t)(SHARE_LEAST * policy->capacity) + length(policy, WAITING);
    uint32_t rest = (share > least ? share : least) + 1;

    return policy->capacity > rest ? policy->capacity - rest : 0;
}

void main_note_shortage(struct policy *policy)
{
    policy->capacity = policy->queued;

    uint32_t limit = main_limit(policy);

    if (limit < policy->low_limits[0])
        policy->low_limits[0] = limit;
}

void main_note_stream(struct policy *policy)
{
    policy->stream_life = 1 + STREAM_PAUSE;
}

/* A mapped page, of no stream, that all the frames together would have kept since it last came in. */
static bool is_quick_return(const struct policy *policy, const struct page_node *node)
{
    return (node->hints & (POLICY_BLIND | POLICY_STREAM | POLICY_AHEAD)) == POLICY_BLIND &&
           (uint64_t)age(policy, node->stamp) * epoch_length(policy) <= policy->frames;
}

void main_note_newcomer(struct policy *policy, const struct page_node *node)
{
    if ((node->past & RETURNED) && is_quick_return(policy, node)) {
        policy->quick_returns++;
        policy->thrashing += policy->thrashing < 2 * policy->capacity / THRASH_PART;
    } else {
        policy->thrashing -= policy->thrashing > 0;
    }
}

void main_note_epoch(struct policy *policy)
{
    policy->stream_life -= policy->stream_life > 0;
    if (policy->admissions.units % SPELL != 0)
        return;
    if (policy->low_limits[0] == NO_SHORTAGE && policy->low_limits[1] == NO_SHORTAGE)
        policy->capacity = policy->frames;
    policy->low_limits[1] = policy->low_limits[0];
    policy->low_limits[0] = NO_SHORTAGE;
}

/*
 * The limit swings with each burst of victims and of read-ahead. Room that lasts only for a swing is not
 * given out, since taking it back would wear MAIN down. What is given out comes in runs, so that the part of
 * a file that stays out is still read in large pieces.
 */
bool main_has_room(const struct policy *policy)
{
    uint32_t pages = main_length(policy);

    return pages < policy->low_limits[0] && pages < policy->low_limits[1] && pages < main_limit(policy);
}

void main_append(struct policy *policy, uint32_t id, enum queue_name queue)
{
    policy->nodes[id].stamp = now(policy);
    enqueue(policy, id, queue);
}

/* MAIN and UNPROVEN are one clock, merged by the time of joining. */
static uint32_t hand(const struct policy *policy)
{
    uint32_t proven = policy->queues[MAIN].head;
    uint32_t spare = policy->queues[UNPROVEN].head;

    if (length(policy, MAIN) == 0 || length(policy, UNPROVEN) == 0)
        return length(policy, MAIN) > 0 ? proven : spare;
    return age(policy, policy->nodes[proven].stamp) > age(policy, policy->nodes[spare].stamp) ? proven
                                                                                              : spare;
}

/*
 * While nothing else joins MAIN, the last pages to take spare room are the first to give it back, so that a
 * scan cannot wear MAIN down as room varies. They also make the room that read-ahead takes in bursts, and go
 * before a mapped page, which the hand cannot judge.
 */
bool main_owes_unproven(const struct policy *policy)
{
    const struct page_node *nodes = policy->nodes;

    if (length(policy, UNPROVEN) == 0)
        return false;
    return length(policy, MAIN) == 0 || policy->hand_credit == 0 || policy->stream_life > 0 ||
           (nodes[hand(policy)].hints & POLICY_BLIND) ||
           age(policy, nodes[policy->queues[UNPROVEN].tail].stamp) <
               age(policy, nodes[policy->queues[MAIN].tail].stamp);
}

/* Turns the hand to a page with no hits left, and past any that the handicap spares from a stream. */
static uint32_t turn_hand(struct policy *policy, bool for_stream)
{
    uint32_t away = age(policy, policy->challenger);
    uint32_t doubt = for_stream ? STREAM_HANDICAP * away : 0;

    for (uint32_t step = 0; step < STEPS; step++) {
        uint32_t id = hand(policy);
        uint32_t word = usage_get(policy, id);
        uint32_t hits = word & POLICY_HITS;
        uint32_t idle = age(policy, word);

        if (hits == 0 && !(idle > away && idle <= doubt))
            break;
        if (idle > away && policy->stale_run == STALE_RUN)
            break; /* nothing protects an abandoned working set */
        /* Two uses in one epoch have no order, so a tie neither ends the run nor adds to it. */
        if (idle != away)
            policy->stale_run = idle > away ? policy->stale_run + 1 : 0;
        if (hits > 0)
            usage_set(policy, id, word - 1);
        dequeue(policy, id);
        main_append(policy, id, MAIN);
    }
    return hand(policy);
}

/* The room that a stream's read-ahead takes is taken for the stream, though no page of it has asked yet. */
uint32_t main_victim(struct policy *policy)
{
    return turn_hand(policy, policy->stream_life > 0);
}

/*
 * A mapped page's usage says nothing of its use, so the only test is to evict it and see whether it comes
 * back. A few are tried. The rest may go once those have stayed away for longer than the challenger did, or
 * at once while most misses are quick returns, which even FIFO would have spared.
 */
static bool may_displace_blind(struct policy *policy, const struct page_node *challenger)
{
    if (is_quick_return(policy, challenger) && policy->thrashing > policy->capacity / THRASH_PART)
        return true;
    if (policy->probing && age(policy, policy->probe_start) > age(policy, challenger->stamp) + BURST)
        return true;
    if ((challenger->past & LEFT_BLIND) || policy->blind_contests++ % PROBE_PERIOD >= PROBE_RUN)
        return false;
    if (!policy->probing)
        policy->probe_start = now(policy);
    policy->probing = true;
    return true;
}

/* A loser moves at once, though it may leave much later, so that the next challenger meets another page. */
static void make_way(struct policy *policy, uint32_t victim)
{
    if (policy->hand_credit < policy->capacity / NEAR)
        policy->hand_credit += 1 + NEAR_STEP;
    if (main_length(policy) >= main_limit(policy)) {
        policy->nodes[victim].stamp = arm(policy, victim);
        move(policy, victim, DISPLACED);
    }
}

/* A mapped page came back, so its neighbours under the hand are probably in use too: try elsewhere. */
static void end_probe(struct policy *policy)
{
    policy->probing = false;
    for (uint32_t step = 0; step < PROBE_LEAP && step < main_length(policy); step++) {
        uint32_t id = hand(policy);

        if (!(policy->nodes[id].hints & POLICY_BLIND))
            break;
        dequeue(policy, id);
        main_append(policy, id, MAIN);
    }
}

bool main_contest(struct policy *policy, const struct page_node *challenger)
{
    if (challenger->past & LEFT_BLIND)
        end_probe(policy);
    if (main_length(policy) == 0)
        return true;
    policy->challenger = challenger->stamp;

    uint32_t victim = turn_hand(policy, challenger->hints & POLICY_STREAM);

    if (age(policy, usage_get(policy, victim)) <= age(policy, challenger->stamp))
        return false;
    if ((policy->nodes[victim].hints & POLICY_BLIND) && !may_displace_blind(policy, challenger))
        return false;
    make_way(policy, victim);
    return true;
}

void main_promote(struct policy *policy, uint32_t id)
{
    policy->challenger = policy->nodes[id].stamp;
    usage_set(policy, id, epoch_of(usage_get(policy, id)));
    if (main_length(policy) > 0 && main_length(policy) >= main_limit(policy))
        make_way(policy, turn_hand(policy, false));
    dequeue(policy, id);
    main_append(policy, id, MAIN);
}
