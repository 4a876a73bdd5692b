/*
 * The subcommands of `quire`. argv[0] is the subcommand's name. Each returns the exit status: EXIT_SUCCESS,
 * EXIT_FAILURE or EXIT_USAGE.
 */
#ifndef QUIRE_CLI_COMMANDS_H
#define QUIRE_CLI_COMMANDS_H

int bench_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int md_main(int argc, char **argv);
int run_main(int argc, char **argv); /* gives the program's status, or 125 to 127 */
int sim_main(int argc, char **argv);
int stat_main(int argc, char **argv);

#endif
