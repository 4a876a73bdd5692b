foreach(topic settings report open sharing transfer size advice fallback misuse budget device)
  quire_test(core_${topic} SOURCES ${topic}.c LIBRARIES test_support)
endforeach()
foreach(topic batch pin pager race direct)
  quire_test(core_${topic} SOURCES ${topic}.c LIBRARIES test_support LABELS threads)
endforeach()
# ThreadSanitizer cannot follow a child that starts threads after a fork.
quire_test(core_process SOURCES process.c LIBRARIES test_support)
