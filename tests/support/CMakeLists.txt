# What the test programs share. The library's own code comes from the program that links this archive.
add_library(test_support STATIC caches.c child.c expect.c faults.c inside.c main.c pattern.c process.c
            random.c scratch.c store.c wait.c)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC PkgConfig::CMOCKA Threads::Threads)
