foreach(topic sync background errors)
  quire_test(writeback_${topic} SOURCES ${topic}.c LIBRARIES test_support LABELS threads)
endforeach()
# These store through pins and mappings while pages are copied out, a race that the interface allows.
foreach(topic callbacks kill faults)
  quire_test(writeback_${topic} SOURCES ${topic}.c LIBRARIES test_support)
endforeach()
quire_test(writeback_power SOURCES power.c disk.c LIBRARIES test_support)
