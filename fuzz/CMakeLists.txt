foreach(flavour IN LISTS LEAKLOOP_FLAVOURS)
  leakloop_library(fuzz ${flavour} HOT mutations/*.cpp protocol/*.cpp search/*.cpp COLD campaign/*.cpp)
  target_link_libraries(fuzz_${flavour} PUBLIC steps_${flavour})
endforeach()

# The launcher builds these two by name, and they exist even where the fuzzers cannot be built.
add_custom_target(fast_fuzzer)
add_custom_target(fuzzers)
if(NOT TARGET flavour_sanitized)
  return()
endif()

add_executable(leakloop-fuzzer entry/loop_fuzzer.cpp)
add_executable(leakloop-parser-fuzzer entry/parser_fuzzer.cpp)
foreach(fuzzer leakloop-fuzzer leakloop-parser-fuzzer)
  target_compile_options(${fuzzer} PRIVATE -O1)
  target_link_libraries(${fuzzer} PRIVATE fuzz_sanitized ${LEAKLOOP_FUZZING_ENGINE})
endforeach()

# The fast fuzzer is the release build, but for the engine's folders that decide who owns what. Those are compiled
# again with edge counters, and the linker takes them before the library's. The model shares the shape rules, and
# counters would slow the kernels' inner loops, so neither has any.
set(counted autograd core memory ops tensor)
list(TRANSFORM counted REPLACE ".+" "${PROJECT_SOURCE_DIR}/engine/\\0/*.cpp")
file(GLOB counted CONFIGURE_DEPENDS ${counted})
add_library(engine_counted OBJECT ${counted})
target_link_libraries(engine_counted PRIVATE engine_release)
target_compile_options(engine_counted PRIVATE ${LEAKLOOP_EDGE_COUNTERS})
set_target_properties(engine_counted PROPERTIES UNITY_BUILD ${LEAKLOOP_UNITY} UNITY_BUILD_BATCH_SIZE 0)

add_executable(leakloop-fast-fuzzer entry/loop_fuzzer.cpp $<TARGET_OBJECTS:engine_counted>)
target_link_libraries(leakloop-fast-fuzzer PRIVATE fuzz_release -fsanitize=fuzzer $<TARGET_NAME_IF_EXISTS:mimalloc>)

add_dependencies(fast_fuzzer leakloop-fast-fuzzer)
add_dependencies(fuzzers fast_fuzzer leakloop-fuzzer)
