add_executable(leakloop-sample sample_loops.cpp)
target_link_libraries(leakloop-sample PRIVATE properties_release $<TARGET_NAME_IF_EXISTS:mimalloc>)
