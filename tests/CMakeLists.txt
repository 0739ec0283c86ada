find_package(GTest REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
include(GoogleTest)

add_subdirectory(stand_in)

add_executable(leakloop-referee referee/referee.cpp)
target_link_libraries(leakloop-referee PRIVATE properties_release)
target_compile_options(leakloop-referee PRIVATE -O0)

# The tests are compiled once, and linked once more with the sanitized objects.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(test_objects OBJECT ${sources})
target_link_libraries(test_objects PRIVATE fuzz_release GTest::gtest)
target_compile_options(test_objects PRIVATE -O0)
target_compile_definitions(test_objects PRIVATE LEAKLOOP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
leakloop_unite(test_objects)

set(flavours release)
if(TARGET sanitized)
  list(APPEND flavours sanitized)
endif()
foreach(flavour IN LISTS flavours)
  add_executable(leakloop-tests-${flavour} $<TARGET_OBJECTS:test_objects>)
  target_link_libraries(leakloop-tests-${flavour} PRIVATE fuzz_release GTest::gtest_main)
  add_dependencies(leakloop-tests-${flavour} stand_in_cuda)
  # Under the sanitizers, the searches that take thousands of runs are left to the release build and the fuzzer.
  set(filter "*")
  if(flavour STREQUAL "release")
    leakloop_link_hot_first(leakloop-tests-release engine_release properties_release fuzz_release)
  else()
    target_link_libraries(leakloop-tests-sanitized PRIVATE sanitized)
    # Otherwise GoogleTest's need for a function of std::string would pull in a release copy of a sanitized object.
    target_link_options(leakloop-tests-sanitized PRIVATE -lstdc++)
    set(filter "-*StandIn.GeneratedLoops*:*PlantedDefect*:*EveryForm*:*CanFail/allocation_failure")
    if(NOT LEAKLOOP_SANITIZE_ALL)
      string(APPEND filter ":Mutator.*:Horizon.Agrees*")
    endif()
  endif()
  gtest_discover_tests(leakloop-tests-${flavour} TEST_PREFIX ${flavour}. TEST_FILTER ${filter}
    NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${flavour} ENVIRONMENT OPENBLAS_NUM_THREADS=1)
endforeach()

file(GLOB regressions CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/corpus/regressions/*.py)
foreach(regression IN LISTS regressions)
  get_filename_component(name ${regression} NAME_WE)
  add_test(NAME regression.${name} COMMAND leakloop replay ${regression})
endforeach()

set(command_line_suites commands_test.FileCommands commands_test.PropCommand predictions_test.Predictions reports_test.Reports
  floors_test.Floors stand_in_test.StandIn)
if(TARGET leakloop-fuzzer)
  list(APPEND command_line_suites commands_test.FuzzCommand commands_test.Manual commands_test.WasteOnTheEngine corpus_test.Upkeep
    corpus_test.Mishaps campaign_test.Workers campaign_test.Output campaign_test.Sanitizers
    targets_test.Campaigns targets_test.Scripts targets_test.BrokenTargets
    survivors_test.Oracle survivors_test.Evidence survivors_test.NothingIsDropped
    native_test.Operands native_test.NativeCode)
  add_test(NAME sanitized.parser_fuzzer COMMAND leakloop-parser-fuzzer -seed=1 -runs=20000 -max_len=600
    ${CMAKE_CURRENT_BINARY_DIR}/parser_corpus ${PROJECT_SOURCE_DIR}/corpus/regressions)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/parser_corpus)
  set_tests_properties(sanitized.parser_fuzzer PROPERTIES LABELS sanitized)
endif()
foreach(suite IN LISTS command_line_suites)
  add_test(NAME cli.${suite} COMMAND Python3::Interpreter -m unittest ${suite}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(cli.${suite} PROPERTIES
    ENVIRONMENT "LEAKLOOP=$<TARGET_FILE:leakloop>;LEAKLOOP_CLANG=${CMAKE_CXX_COMPILER}")
endforeach()
