# The libraries are compiled twice: "release" for the command line, and "sanitized" (ASan, UBSan and
# libFuzzer's edge counters) for the fuzzers and a second copy of the tests.

set(LEAKLOOP_SANITIZER_FLAGS "-fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all"
  CACHE STRING "What the sanitized flavour is compiled and linked with")
set(LEAKLOOP_FUZZING_ENGINE -fsanitize=fuzzer CACHE STRING "What the fuzzers are linked with")

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")

set(LEAKLOOP_FLAVOURS release)

if(LEAKLOOP_SANITIZED AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_library(flavour_sanitized INTERFACE)
  separate_arguments(flags UNIX_COMMAND "${LEAKLOOP_SANITIZER_FLAGS}")
  # Edge counters alone: comparison tracing and stack depth would cost speed, and make runs depend on addresses.
  target_compile_options(flavour_sanitized INTERFACE
    -O1 -gline-tables-only -fno-omit-frame-pointer ${flags} -fsanitize-coverage=inline-8bit-counters,pc-table)
  target_link_options(flavour_sanitized INTERFACE ${flags})
  list(APPEND LEAKLOOP_FLAVOURS sanitized)
elseif(LEAKLOOP_SANITIZED)
  message(STATUS "leakloop: building without the fuzzers, which need Clang")
endif()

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

# Adds the library NAME_FLAVOUR, of all the C++ sources under DIRECTORY.
function(leakloop_library name flavour directory)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${directory}/*.cpp)
  add_library(${name}_${flavour} STATIC ${sources})
  target_compile_features(${name}_${flavour} PUBLIC cxx_std_20)
  target_include_directories(${name}_${flavour} PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR};${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include/leakloop>"
    "$<INSTALL_INTERFACE:include>")
  if(TARGET flavour_${flavour})
    target_link_libraries(${name}_${flavour} PUBLIC flavour_${flavour})
  endif()
  leakloop_unite(${name}_${flavour})
endfunction()
