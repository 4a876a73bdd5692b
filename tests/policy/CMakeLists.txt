quire_test(policy SOURCES policy.c driver.c LIBRARIES test_support)
quire_test(policy_workloads SOURCES workloads.c driver.c LIBRARIES test_support)

set(sim ${PROJECT_SOURCE_DIR}/cli/sim)
add_library(sim_parts STATIC ${sim}/fields.c ${sim}/index.c ${sim}/lines.c ${sim}/model.c ${sim}/optimum.c
            ${sim}/trace.c)
target_include_directories(sim_parts PUBLIC ${PROJECT_SOURCE_DIR}/cli ${PROJECT_SOURCE_DIR}/src)
quire_test(policy_trace SOURCES trace.c LIBRARIES test_support sim_parts)
quire_test(policy_models SOURCES models.c LIBRARIES test_support sim_parts)
quire_test(policy_cache SOURCES cache.c LIBRARIES test_support sim_parts)

find_package(Python3 3.9 COMPONENTS Interpreter)
if(NOT Python3_FOUND OR CMAKE_CROSSCOMPILING)
  message(STATUS "Leaving out the tests of `quire sim`: they need Python 3.9 and a native build")
  return()
endif()
add_test(NAME policy_sim COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_sim.py -v)
set_tests_properties(policy_sim PROPERTIES TIMEOUT 300 ENVIRONMENT "QUIRE_COMMAND=$<TARGET_FILE:quire_cli>")
