/* What has to be in place before the program starts. */
#ifndef QUIRE_CLI_RUN_PREPARE_H
#define QUIRE_CLI_RUN_PREPARE_H

#include "cli/run/options.h"
#include "run/ledger.h"

/* Why `quire run` cannot work here, or NULL. It tries the filter in a child. The text holds until the next
 * call. */
const char *run_obstacle(void);

/* Makes the ledger, sets the environment and installs the filter. NULL once it has printed why not. */
struct ledger *run_prepare(const struct run_options *options);

#endif
