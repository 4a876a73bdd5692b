quire_test(swap SOURCES swap.c full.c release.c LIBRARIES test_support LABELS threads)
quire_test(zeros SOURCES zeros.c idle.c LIBRARIES test_support LABELS threads)
quire_test(margin SOURCES margin.c LIBRARIES test_mapped LABELS threads)
