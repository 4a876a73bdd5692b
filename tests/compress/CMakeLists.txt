add_library(test_sample STATIC log.c sample.c)
target_link_libraries(test_sample PUBLIC test_mapped)

quire_test(compress SOURCES memory.c spill.c full.c pinned.c threads.c LIBRARIES test_sample LABELS threads)
quire_test(compress_mapping SOURCES mapping.c LIBRARIES test_sample)
quire_test_by_signal(compress_mapping)
