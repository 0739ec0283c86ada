# How the libraries are compiled. They are built once for release, and parts of them again with instrumentation.

set(LEAKLOOP_SANITIZER_FLAGS "-fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all"
  CACHE STRING "What the sanitized programs are compiled and linked with")
set(LEAKLOOP_FUZZING_ENGINE -fsanitize=fuzzer CACHE STRING "What the fuzzers are linked with")
# Edge counters alone: comparison tracing and stack depth would cost speed, and make runs depend on addresses.
set(LEAKLOOP_EDGE_COUNTERS -fsanitize-coverage=inline-8bit-counters,pc-table)

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
# Each call into a shared library, and above all into malloc, saves a jump.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-plt>")

# Compiles each folder of a target's sources as one unit, which takes a third of the time and inlines more.
function(leakloop_unite target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_filename_component(source ${source} ABSOLUTE)
    get_filename_component(folder ${source} DIRECTORY)
    get_filename_component(folder ${folder} NAME)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${LEAKLOOP_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# Parses the standard headers once for a target. Most of a small unit's time would go into them.
function(leakloop_precompile target)
  target_precompile_headers(${target} PRIVATE <algorithm> <array> <bitset> <deque> <filesystem> <functional> <list> <map>
    <memory> <optional> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/core.h>)
  # With a time in it, ccache would take each fresh checkout's header for another.
  target_compile_options(${target} PRIVATE "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endfunction()

# Adds a library of the sources that match the patterns after HOT and COLD but not EXCEPT. The cold
# ones write reports and drive processes, so no loop waits for them. They are not optimised, which would treble their
# build time.
function(leakloop_library library)
  cmake_parse_arguments(PARSE_ARGV 1 pattern "" "" "HOT;COLD;EXCEPT")
  file(GLOB_RECURSE hot CONFIGURE_DEPENDS ${pattern_HOT})
  if(pattern_EXCEPT)
    file(GLOB_RECURSE others CONFIGURE_DEPENDS ${pattern_EXCEPT})
    list(REMOVE_ITEM hot ${others})
  endif()
  if(pattern_COLD)
    file(GLOB_RECURSE cold CONFIGURE_DEPENDS ${pattern_COLD})
    list(REMOVE_ITEM hot ${cold})
  endif()

  add_library(${library} STATIC ${hot})
  target_compile_features(${library} PUBLIC cxx_std_20)
  target_include_directories(${library} PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR};${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include/leakloop>"
    "$<INSTALL_INTERFACE:include>")
  # Loops raise often, and the unwinder then reads less: these tables describe calls, not every instruction.
  target_compile_options(${library} PRIVATE -fno-asynchronous-unwind-tables -funwind-tables)
  leakloop_unite(${library})
  leakloop_precompile(${library})

  if(cold)
    add_library(${library}_cold OBJECT ${cold})
    foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
      set_property(TARGET ${library}_cold PROPERTY ${property} $<TARGET_PROPERTY:${library},${property}>)
    endforeach()
    target_compile_options(${library}_cold PRIVATE -O0)
    set_target_properties(${library}_cold PROPERTIES UNITY_BUILD ${LEAKLOOP_UNITY} UNITY_BUILD_BATCH_SIZE 0)
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:${library}_cold>)
  endif()
endfunction()

# Links a program with the optimised objects of these libraries ahead of its other code. Of the many copies of an inline
# function, the linker keeps the first. If that were a cold one, every loop would run through unoptimised code.
function(leakloop_link_hot_first program)
  foreach(library IN LISTS ARGN)
    target_sources(${program} PRIVATE $<TARGET_OBJECTS:${library}>)
  endforeach()
endfunction()

# Compiles the sources that match the patterns again, as objects with libFuzzer's edge counters. A program that is
# linked with them takes only the rest from the release libraries.
function(leakloop_instrumented name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  list(FILTER sources EXCLUDE REGEX "/steps/preload/")
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PUBLIC fuzz_release)
  target_include_directories(${name} SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated ${LEAKLOOP_TOML_HEADERS})
  target_compile_options(${name} PRIVATE ${LEAKLOOP_EDGE_COUNTERS})
  leakloop_unite(${name})
  leakloop_precompile(${name})
endfunction()
