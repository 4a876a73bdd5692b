# A program that links the engine supplies world.h: kernel.c here, or the simulator.
add_library(soak_engine STATIC backing.c claim.c governor.c number.c op_copy.c op_queue.c op_shape.c op_sync.c op_view.c promise.c
            round.c stamped.c step.c subject.c trouble.c watchdog.c)
target_link_libraries(soak_engine PUBLIC test_touch test_support)

quire_test(matrix SOURCES matrix.c kernel.c LIBRARIES soak_engine LABELS threads)
quire_test(races SOURCES races.c LIBRARIES test_support LABELS threads)
quire_test(corners SOURCES corners.c LIBRARIES test_mapped LABELS threads)

# The long run, for `make soak`. It has a main() of its own, and is not part of ctest.
add_executable(test_soak main.c kernel.c)
set_target_properties(test_soak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(test_soak PRIVATE soak_engine quire_objects)

quire_test_by_signal(matrix)
