leakloop_library(fuzz_release HOT mutations/*.cpp protocol/*.cpp search/*.cpp COLD campaign/*.cpp)
target_link_libraries(fuzz_release PUBLIC steps_release)

# The launcher builds these two by name, and they exist even where the fuzzers cannot be built.
add_custom_target(fast_fuzzer)
add_custom_target(fuzzers)
if(NOT LEAKLOOP_SANITIZED)
  return()
elseif(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(STATUS "leakloop: building without the fuzzers, which need Clang")
  return()
endif()

# The sanitizers gain most in the code that counts references and indexes buffers by itself, and in the parser.
if(LEAKLOOP_SANITIZE_ALL)
  set(patterns properties/*.cpp steps/*.cpp fuzz/campaign/*.cpp fuzz/mutations/*.cpp fuzz/protocol/*.cpp fuzz/search/*.cpp)
else()
  set(patterns properties/loop/*.cpp properties/model/*.cpp properties/targets/*.cpp)
endif()
leakloop_instrumented(sanitized engine/*.cpp ${patterns})
separate_arguments(flags UNIX_COMMAND "${LEAKLOOP_SANITIZER_FLAGS}")
target_compile_options(sanitized PUBLIC -O1 -gline-tables-only -fno-omit-frame-pointer ${flags})
target_link_options(sanitized PUBLIC ${flags})

add_executable(leakloop-fuzzer entry/loop_fuzzer.cpp)
add_executable(leakloop-parser-fuzzer entry/parser_fuzzer.cpp)
foreach(fuzzer leakloop-fuzzer leakloop-parser-fuzzer)
  target_link_libraries(${fuzzer} PRIVATE sanitized ${LEAKLOOP_FUZZING_ENGINE})
endforeach()

# The fast fuzzer has counters only in the engine's folders that decide who owns what. The model shares the shape rules,
# and counters would slow the kernels' inner loops.
leakloop_instrumented(engine_counted engine/autograd/*.cpp engine/core/*.cpp engine/memory/*.cpp engine/ops/*.cpp
  engine/tensor/*.cpp)
set_target_properties(engine_counted PROPERTIES UNITY_BUILD_MODE BATCH UNITY_BUILD_BATCH_SIZE 0 DISABLE_PRECOMPILE_HEADERS ON)
add_executable(leakloop-fast-fuzzer entry/loop_fuzzer.cpp)
target_link_libraries(leakloop-fast-fuzzer PRIVATE engine_counted -fsanitize=fuzzer fast_heap)
leakloop_link_hot_first(leakloop-fast-fuzzer engine_counted properties_release fuzz_release)

add_dependencies(fast_fuzzer leakloop-fast-fuzzer)
add_dependencies(fuzzers fast_fuzzer leakloop-fuzzer)
