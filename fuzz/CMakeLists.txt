foreach(flavour IN LISTS LEAKLOOP_FLAVOURS)
  add_library(fuzz_${flavour} STATIC
    campaign.cpp crossover.cpp hunt.cpp issue.cpp minimiser.cpp mutator.cpp repro.cpp upkeep.cpp
    working_corpus.cpp)
  target_link_libraries(fuzz_${flavour} PUBLIC properties_${flavour})
  leakloop_unite(fuzz_${flavour})
endforeach()

add_custom_target(fuzzers)
if(TARGET flavour_sanitized)
  add_executable(leakloop-fuzzer loop_fuzzer.cpp)
  add_executable(leakloop-parser-fuzzer parser_fuzzer.cpp)
  foreach(fuzzer leakloop-fuzzer leakloop-parser-fuzzer)
    target_link_libraries(${fuzzer} PRIVATE fuzz_sanitized ${LEAKLOOP_FUZZING_ENGINE})
  endforeach()
  add_dependencies(fuzzers leakloop-fuzzer)
endif()
