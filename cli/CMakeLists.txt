add_executable(leakloop main.cpp campaign_commands.cpp file_commands.cpp)
target_link_libraries(leakloop PRIVATE fuzz_release CLI11::CLI11)
target_compile_definitions(leakloop PRIVATE LEAKLOOP_VERSION="${PROJECT_VERSION}")
