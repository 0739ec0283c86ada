add_executable(leakloop main.cpp campaign_commands.cpp campaign_report.cpp corpus_commands.cpp file_commands.cpp
  output.cpp python_commands.cpp targets.cpp)
target_link_libraries(leakloop PRIVATE fuzz_release CLI11::CLI11 fast_heap)
leakloop_link_hot_first(leakloop engine_release properties_release fuzz_release)
add_dependencies(leakloop preload)
leakloop_unite(leakloop)
# CLI11 takes long to optimise, and nothing here is hot.
target_compile_options(leakloop PRIVATE -O0)
# Its data, where an installed one has it.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/leakloop)
foreach(folder corpus python targets)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/leakloop/${folder} SYMBOLIC)
endforeach()
target_compile_definitions(leakloop PRIVATE LEAKLOOP_VERSION="${PROJECT_VERSION}")
