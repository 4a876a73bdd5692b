/* Many reads at once. */
#ifndef QUIRE_ACCESS_BATCH_H
#define QUIRE_ACCESS_BATCH_H

#include <quire.h>
#include <stdbool.h>

/* The most requests in one call of either function. */
#define BATCH_GROUP 64

/* A result that says that a request has been checked, and is still to be served. */
#define BATCH_PENDING INT64_MIN

/* Serves the pending requests that hit, with their memory latencies overlapped. True if that was all of them.
 */
bool batch_serve_hits(struct quire_request *requests, size_t count, uint32_t lane);

/* Serves the other pending requests, with their reads overlapped. */
void batch_serve_misses(struct quire_request *requests, size_t count, bool no_wait);

#endif
