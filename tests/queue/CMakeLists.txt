foreach(topic operations stalls)
  quire_test(queue_${topic} SOURCES ${topic}.c LIBRARIES test_touch LABELS threads)
endforeach()
quire_test(queue_process SOURCES process.c LIBRARIES test_support)
