/*
 * Quire loads its compressor while the pager is locked. Another thread may be in a constructor, where it has
 * the loader's lock, and be waiting for the pager's. So the library is opened beforehand, and read without
 * the loader.
 */
#ifndef QUIRE_RUN_CODEC_H
#define QUIRE_RUN_CODEC_H

/* The pager is not locked. Once one call has returned, the others do nothing. */
void codec_open(void);

/* What Quire's calls are renamed to. */
void *inner_dlopen(const char *file, int flags);
void *inner_dlsym(void *library, const char *name);
int inner_dlclose(void *library);

#endif
